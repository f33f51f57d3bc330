import { lines } from "./text.ts";

/** `grep -H '' FILE...` as each path's lines: many small files in one process. */
export type Files = Map<string, string[]>;

/** Paths may hold PCI addresses, whose colons are not the one that ends the path. */
export function parseFiles(text: string): Files {
  const files: Files = new Map();
  for (const line of lines(text)) {
    const [, path, content = ""] = /^((?:[^:]|:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](?=\/))+):(.*)$/.exec(line) ?? [];
    if (!path) continue;
    const known = files.get(path);
    if (known) known.push(content.trim());
    else files.set(path, [content.trim()]);
  }
  return files;
}

export function firstLine(files: Files, path: string): string | null {
  return files.get(path)?.[0] || null;
}

/** The captures of every path that matches. */
export function matchPaths(files: Files, pattern: RegExp): string[][] {
  return [...files.keys()].map((path) => pattern.exec(path)?.slice(1)).filter((found) => found !== undefined);
}
