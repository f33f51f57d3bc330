import type { Variable } from "../inventory/schemas/keys.ts";

/** One shell word that stands for exactly this text. */
export function quote(text: string | number): string {
  const word = String(text);
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

export function quoteAll(words: (string | number)[]): string {
  return words.map(quote).join(" ");
}

/** Shell text that runs commands at the same time, and prints their outputs whole and in order, with no file between. */
export function sideBySide(commands: string[]): string {
  const stages = commands.map((command) => `{ said=$({ ${command}; } 2>&1 </dev/null); pass_on; }`);
  return `pass_on() { while IFS= read -r line; do printf '%s\\n' "$line"; done; printf '%s\\n' "$said"; }\n${[":", ...stages].join(" |\n")}`;
}

const SEARCH_PATHS = ["PATH", "LD_LIBRARY_PATH"];

/**
 * The variable in which a batch carries a value of the controller's, so that no command's text has to hold it. mpirun
 * passes a name with this beginning on to its ranks unasked; its `-x` is refused beside a site's mca_base_env_list.
 */
export function carrierOf(source: string): string {
  return `OMPI_LADDER_FROM_${source}`;
}

/** Shell lines that set variables. A search path goes in front of the node's own. */
export function exportLines(variables: Record<string, Variable>): string[] {
  return Object.entries(variables).map(([name, value]) => {
    const word = typeof value === "string" ? quote(value) : `"$${carrierOf(value.fromEnv)}"`;
    return `export ${name}=${word}${SEARCH_PATHS.includes(name) ? `"\${${name}:+:$${name}}"` : ""}`;
  });
}
