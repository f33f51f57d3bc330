/** One shell word that stands for exactly this text. */
export function quote(text: string | number): string {
  const word = String(text);
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

export function quoteAll(words: (string | number)[]): string {
  return words.map(quote).join(" ");
}

const SEARCH_PATHS = ["PATH", "LD_LIBRARY_PATH"];

/** Shell lines that set variables. A search path goes in front of the node's own. */
export function exportLines(variables: Record<string, string>): string[] {
  return Object.entries(variables).map(
    ([name, value]) => `export ${name}=${quote(value)}${SEARCH_PATHS.includes(name) ? `"\${${name}:+:$${name}}"` : ""}`,
  );
}
