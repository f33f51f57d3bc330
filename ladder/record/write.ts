import { randomBytes } from "node:crypto";
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { hostname, userInfo } from "node:os";
import { dirname, join } from "node:path";
import { type Clock, systemClock } from "../clock.ts";
import { catalogueOf } from "../gates/catalogue.ts";
import { InputError } from "../input-error.ts";
import type { LoadedInventory } from "../inventory/load.ts";
import { type Mask, sourceMask } from "../inventory/private-text.ts";
import { VERSION } from "../package-files.ts";
import type { Evidence } from "../remote/batch.ts";
import {
  type AcceptanceRecord,
  type Attempt,
  type AttemptHead,
  attemptFolder,
  type Entry,
  FORMAT,
  type NewEntry,
  UNFINISHED_FILE,
} from "./entries.ts";
import { formatEvidence } from "./evidence-file.ts";
import { filesBelow, writeWhole } from "./files.ts";
import { lockFolder } from "./lock.ts";
import { type Line, Log } from "./log.ts";
import { addToManifest, EVIDENCE_MANIFEST, readManifest } from "./manifest.ts";
import { HEADER_FILE, isAcceptance, readRecord, refuseIfRollout } from "./read.ts";
import { placeRevision } from "./revisions.ts";
import { maskedEntry, maskedEvidence } from "./secrets.ts";
import { type Segment, segmentsPath } from "./segments.ts";
import { BASELINE_FILE } from "./snapshot.ts";

/** Holds the folder's lock while `work` runs. With `cluster`, it is made if it is not there. */
export async function withRecord<T>(
  folder: string,
  cluster: string | undefined,
  work: (record: AcceptanceRecord) => Promise<T>,
): Promise<T> {
  if (existsSync(folder) && !statSync(folder).isDirectory()) throw new InputError(`${folder} is a file, not a folder`);
  if (cluster) mkdirSync(folder, { recursive: true });
  else if (!isAcceptance(folder)) readRecord(folder);
  const release = lockFolder(folder);
  try {
    if (cluster && !isAcceptance(folder)) create(folder, cluster);
    const record = readRecord(folder);
    if (cluster && record.header.cluster !== cluster) {
      throw new InputError(
        `${folder} is the acceptance of ${record.header.cluster}, not of ${cluster}. Use another --out.`,
      );
    }
    seal(record);
    placeRevision(folder);
    return await work(record);
  } finally {
    release();
  }
}

function create(folder: string, cluster: string): void {
  refuseIfRollout(folder);
  const taken = readdirSync(folder).find((name) => ["attempts", "reports", EVIDENCE_MANIFEST].includes(name));
  if (taken)
    throw new InputError(`${folder} holds ${taken} but no ${HEADER_FILE}. Restore that file, or use another --out.`);
  const header = {
    format: FORMAT,
    id: randomBytes(4).toString("hex").toUpperCase(),
    cluster,
    createdAt: new Date().toISOString(),
  };
  writeWhole(join(folder, HEADER_FILE), `${JSON.stringify(header, null, 2)}\n`);
}

/** Hashes the attempts that are not in the manifest yet: the one that just ended, or one whose process died. */
function seal({ folder, attempts }: AcceptanceRecord): void {
  const sealed = readManifest(folder, EVIDENCE_MANIFEST);
  const open = attempts
    .map(({ number }) => attemptFolder(number))
    .filter((path) => !sealed.has(`${path}/attempt.json`));
  // A hash that reached the disk ahead of its log would, after a power cut, make the record look altered.
  for (const path of open) appendFileSync(join(folder, path, "log.jsonl"), "", { flush: true });
  addToManifest(folder, EVIDENCE_MANIFEST, [
    ...(sealed.size ? [] : [HEADER_FILE]),
    ...open.flatMap((path) => filesBelow(folder, path)),
  ]);
}

export function operator(): string {
  try {
    return `${process.env.SUDO_USER ?? userInfo().username}@${hostname()}`;
  } catch {
    return `uid ${process.getuid?.()}@${hostname()}`;
  }
}

/** Adds one attempt to the folder, and to the record in memory. Each write ends before the next begins. */
export class AttemptWriter {
  readonly attempt: Attempt;
  private readonly path: string;
  private readonly log: Log;
  private readonly mask: Mask | undefined;
  /** After a failed write the log may end in half a line, and nothing more may follow it. */
  private broken: unknown;

  constructor(
    private readonly record: AcceptanceRecord,
    inventory: LoadedInventory,
    { baseline, ...details }: Pick<Attempt, "kind" | "note" | "noteNodes" | "request" | "command" | "baseline">,
    private readonly clock: Clock = systemClock,
  ) {
    const head: AttemptHead = {
      format: FORMAT,
      ...details,
      startedAt: clock().toISOString(),
      operator: operator(),
      toolVersion: VERSION,
      catalogue: catalogueOf(inventory.plan),
      inventoryPath: inventory.path,
      plan: inventory.plan,
    };
    this.mask = sourceMask(inventory.plan);
    this.log = new Log(record.attempts);
    const inForce = baseline ?? record.attempts.at(-1)?.baseline;
    this.attempt = { ...head, number: this.log.attempt, entries: this.log.entries, baseline: inForce };
    this.path = attemptFolder(this.attempt.number);
    const draft = join(record.folder, "attempts/.new");
    rmSync(draft, { recursive: true, force: true });
    mkdirSync(draft, { recursive: true });
    const contents = {
      ...(baseline && { [BASELINE_FILE]: JSON.stringify(baseline) }),
      "attempt.json": `${JSON.stringify(head, null, 1)}\n`,
      "inventory.yaml": inventory.text,
      "log.jsonl": "",
    };
    for (const [name, text] of Object.entries(contents)) writeFileSync(join(draft, name), text, { flush: true });
    renameSync(draft, join(record.folder, this.path));
    record.attempts.push(this.attempt);
  }

  /** Stores commands' output under `name`, and returns its path from the folder. */
  storeEvidence(name: string, commands: Evidence[]): string {
    const path = `${this.path}/evidence/${name}.txt`;
    const file = join(this.record.folder, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, formatEvidence(this.mask ? maskedEvidence(commands, this.mask) : commands), { flag: "a" });
    return path;
  }

  /** What is kept in memory is read back from the line, so a run judges exactly what a later reader will. */
  append<E extends NewEntry>(entry: E): Entry<E["kind"]> {
    if (this.broken) throw this.broken;
    const line = this.log.format(this.mask ? maskedEntry(entry, this.mask) : entry, this.clock().toISOString());
    try {
      appendFileSync(join(this.record.folder, this.path, "log.jsonl"), `${line}\n`);
    } catch (error) {
      this.broken = error;
      throw error;
    }
    return this.log.admit(this.log.expand(JSON.parse(line)) as Line) as unknown as Entry<E["kind"]>;
  }

  /**
   * Stores a soak's totals so far, in place of the last ones. They are read if this process dies before it logs the
   * results.
   */
  hold(results: NewEntry[]): void {
    const [folder, at] = [join(this.record.folder, this.path), this.clock().toISOString()];
    // The windows that they name, and the results that replace them, must reach the disk first.
    appendFileSync(join(folder, "log.jsonl"), "", { flush: true });
    const { mask } = this;
    // One at a time: together they are megabytes.
    function* lines(): Generator<string> {
      for (const entry of results) yield `${JSON.stringify({ at, ...(mask ? maskedEntry(entry, mask) : entry) })}\n`;
    }
    if (results.length) writeWhole(join(folder, UNFINISHED_FILE), lines());
    else rmSync(join(folder, UNFINISHED_FILE), { force: true });
  }

  storeSegment(node: string, segment: Segment): void {
    const file = join(this.record.folder, segmentsPath(this.attempt.number, node));
    mkdirSync(dirname(file), { recursive: true });
    appendFileSync(file, `${JSON.stringify(segment)}\n`);
  }

  end(interrupted: boolean): void {
    this.append({ kind: "end", interrupted });
    seal(this.record);
  }
}
