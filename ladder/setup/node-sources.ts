import { distinct } from "../collections.ts";
import { InputError } from "../input-error.ts";
import { expandHostlist } from "../inventory/hostlist.ts";
import { readExactText } from "../inventory/read-text.ts";
import { local } from "../remote/local.ts";

const COLUMN_TITLE = /^(hosts?|hostnames?|nodes?|names?|nodelist|nodenames?)$/i;

/** A name or a hostlist on each line, as in mpirun's and pdsh's host files or a spreadsheet's one column. */
export function readHostFile(path: string): string[] {
  const names = readExactText(path)
    .split("\n")
    .flatMap((written, index) => {
      const line = written
        .replace(/#.*|\b(max[-_])?slots=\d+|:\d+\s*$/g, "")
        .replaceAll('"', "")
        .replaceAll(";", ",")
        .replace(/^[\s,]+|[\s,]+$/g, "");
      if (!line || COLUMN_TITLE.test(line)) return [];
      try {
        if (/[^\s,]\s+[^\s,]/.test(line))
          throw new InputError(`expected one name or hostlist, found "${line.slice(0, 60)}". Put # before a title.`);
        return expandHostlist(line.toLowerCase());
      } catch (error) {
        throw new InputError(`${path}:${index + 1}: ${(error as Error).message}`);
      }
    });
  if (!names.length) throw new InputError(`${path}: it names no node`);
  return distinct(names);
}

/** Asks this machine's Slurm. */
export async function readPartition(partition: string): Promise<string[]> {
  const { ok, stdout, stderr } = await local()`exec sinfo -h ${`--partition=${partition}`} -o %N`;
  if (!ok || !stdout.trim())
    throw new InputError(`--partition ${partition}: ${stderr.trim() || "sinfo lists no node in it"}`);
  return distinct(expandHostlist(stdout));
}
