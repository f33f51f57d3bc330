// A rollout's folder: its journal, each node's baseline, what the site's commands printed, and its tests.

import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readFileSync, truncateSync } from "node:fs";
import { dirname, join } from "node:path";
import { systemClock } from "../clock.ts";
import { InputError } from "../input-error.ts";
import type { Header } from "../record/entries.ts";
import { ifThere, writeWhole } from "../record/files.ts";
import { lockFolder } from "../record/lock.ts";
import { isAcceptance, isRollout, ROLLOUT_FILE } from "../record/read.ts";
import { placeRevision } from "../record/revisions.ts";
import type { Snapshot } from "../record/snapshot.ts";
import { Journal } from "./journal.ts";
import type { JournalLine } from "./steps.ts";

const FORMAT = 1;
export const JOURNAL_FILE = "journal.jsonl";

export class RolloutFolder {
  readonly header: Header;
  readonly journal: Journal;
  /** It is told of each line once that is stored. */
  onLine: (line: JournalLine) => void = () => {};

  /** Only the holder of the folder's lock may write to the journal. */
  constructor(readonly path: string) {
    this.header = this.parse(ROLLOUT_FILE, readFileSync(join(path, ROLLOUT_FILE), "utf8"));
    if (this.header.format !== FORMAT)
      throw new InputError(
        `${path} has format ${this.header.format}, and this release reads ${FORMAT}. Upgrade gpu-ladder.`,
      );
    const bytes = ifThere(path, JOURNAL_FILE) ?? Buffer.alloc(0);
    // Half a line is of a step that was never taken.
    let whole = bytes.lastIndexOf(10) + 1;
    const texts = bytes.toString("utf8", 0, whole).split("\n").slice(0, -1);
    const earlier = texts.map((text, index) => this.parse<JournalLine>(`${JOURNAL_FILE}:${index + 1}`, text));
    const file = join(path, JOURNAL_FILE);
    const store = (lines: JournalLine[]): void => {
      const text = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
      if (existsSync(file)) truncateSync(file, whole);
      appendFileSync(file, text, { flush: true });
      whole += Buffer.byteLength(text);
      for (const line of lines) this.onLine(line);
    };
    this.journal = new Journal(earlier, store, systemClock);
  }

  keepOutput(name: string, text: string): void {
    this.keep(`output/${name}.txt`, text);
  }

  keepBaseline(node: string, snapshot: Snapshot): void {
    this.keep(`baselines/${node}.json`, JSON.stringify(snapshot));
  }

  baselineOf(node: string): Snapshot {
    const name = `baselines/${node}.json`;
    return this.parse(name, ifThere(this.path, name)?.toString() ?? "");
  }

  private keep(name: string, text: string): void {
    mkdirSync(dirname(join(this.path, name)), { recursive: true });
    writeWhole(join(this.path, name), text);
  }

  private parse<T>(where: string, text: string): T {
    try {
      return Object.assign(JSON.parse(text), {});
    } catch {
      throw new InputError(`${join(this.path, where)} is missing or damaged. Restore it from a copy.`);
    }
  }
}

/** The rollout that a folder holds, if it has begun. */
export function earlierRollout(path: string, cluster: string): RolloutFolder | undefined {
  if (isAcceptance(path))
    throw new InputError(`${path} is an acceptance. A rollout needs a folder of its own: use another --out.`);
  const folder = isRollout(path) ? new RolloutFolder(path) : undefined;
  if (folder && folder.header.cluster !== cluster)
    throw new InputError(`${path} is a rollout on ${folder.header.cluster}, not on ${cluster}. Use another --out.`);
  return folder;
}

/** Holds the folder's lock while `work` runs. With `cluster`, it is made if it is not there. */
export async function withRollout<T>(
  path: string,
  cluster: string | undefined,
  work: (folder: RolloutFolder) => Promise<T>,
): Promise<T> {
  if (cluster) mkdirSync(path, { recursive: true });
  const release = lockFolder(path);
  try {
    if (cluster && !isRollout(path)) {
      const id = randomBytes(4).toString("hex").toUpperCase();
      const header: Header = { format: FORMAT, id, cluster, createdAt: new Date().toISOString() };
      writeWhole(join(path, ROLLOUT_FILE), `${JSON.stringify(header, null, 2)}\n`);
    }
    placeRevision(path);
    return await work(new RolloutFolder(path));
  } finally {
    release();
  }
}
