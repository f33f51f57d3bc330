import { readFileSync } from "node:fs";
import { join } from "node:path";

/** A folder of real tool output with expected values. It is not part of the project. */
export const corpus = process.env.LADDER_CORPUS;

export function samples(folder) {
  if (!corpus) return [];
  return JSON.parse(readFileSync(join(corpus, folder, "index.json"), "utf8")).map((entry) => {
    const path = join(corpus, folder, entry.file);
    return { ...entry, path, text: readFileSync(path, "utf8") };
  });
}
