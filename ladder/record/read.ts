import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ValidateFunction } from "ajv";
import { cached } from "../collections.ts";
import { InputError } from "../input-error.ts";
import {
  type AcceptanceRecord,
  type Attempt,
  type AttemptHead,
  attemptFolder,
  ENTRY_SCHEMAS,
  type Entry,
  FORMAT,
  type Header,
  UNFINISHED_FILE,
} from "./entries.ts";
import { ifThere } from "./files.ts";
import { FORMAT_1_HEAD, FORMAT_1_SCHEMAS, Format1Converter } from "./format-1.ts";
import { Log } from "./log.ts";
import { EVIDENCE_MANIFEST, manifestText, readManifest, sha256 } from "./manifest.ts";
import { keepsRevisions } from "./revisions.ts";
import { BASELINE_FILE, type Snapshot } from "./snapshot.ts";
import validators from "./validators.ts";

export const HEADER_FILE = "acceptance.json";

type Complain = (why: string) => Error;

export function isAcceptance(folder: string): boolean {
  return existsSync(join(folder, HEADER_FILE));
}

export const ROLLOUT_FILE = "rollout.json";

export function isRollout(folder: string): boolean {
  return existsSync(join(folder, ROLLOUT_FILE));
}

export function refuseIfRollout(folder: string): void {
  if (isRollout(folder))
    throw new InputError(
      `${folder} is the folder of \`ladder rollout\`, and no acceptance. Each of its tests is one, in ${join(folder, "tests")}.`,
    );
}

function damaged(folder: string, path: string, why: string): InputError {
  return new InputError(
    `${join(folder, path)}: the record is damaged: ${why}. Restore the file from a copy; \`ladder verify\` lists all that was altered.`,
  );
}

function checked<T>(value: unknown, validate: ValidateFunction<T>, complain: Complain): T {
  if (validate(value)) return value;
  throw complain((validate.errors ?? []).map(({ instancePath, message }) => `it${instancePath} ${message}`).join(", "));
}

function parse<T>(text: string, validate: ValidateFunction<T>, complain: Complain): T {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw complain("it is not JSON");
  }
  return checked(value, validate, complain);
}

/** A crash or a full disk leaves half a last line, and a power cut may leave zeros in it. The record ends before that line. */
function readLog(whole: Buffer, log: Log, kinds: string[], complainOf: (line: number, why: string) => Error): Entry[] {
  const zero = whole.indexOf(0);
  const bytes = zero < 0 ? whole : whole.subarray(0, zero);
  const complain: Complain = (why) => complainOf(log.entries.length + 1, why);
  for (let start = 0, end = bytes.indexOf(10); end >= 0; start = end + 1, end = bytes.indexOf(10, start)) {
    const stored = parse(bytes.toString("utf8", start, end), validators.abridged, complain);
    const line = log.expand(stored);
    if (!line) throw complain("it refers to measurements that are not there");
    if (!kinds.includes(line.kind)) throw complain("it is of no known kind");
    // What it shares with an earlier line has been checked there.
    checked<unknown>(line === stored ? line : { ...line, measurements: [] }, validators[line.kind], complain);
    log.admit(line);
  }
  if (zero >= 0 && whole.indexOf(10, zero) !== whole.lastIndexOf(10) && whole.includes(10, zero))
    throw complain(
      `it has zeros, as after a power cut, and more lines after them (to go on without those, \`truncate -s ${zero}\` the file)`,
    );
  return log.entries;
}

/** The totals of a soak whose run died or still goes on follow its log, unless that has the node's own result. */
function admitHeld(held: Buffer, log: Log, complain: Complain): void {
  const stored = new Set(log.entries.flatMap((one) => (one.kind === "result" ? `${one.gate} ${one.node}` : [])));
  for (const line of held.toString().split("\n").filter(Boolean)) {
    const result = parse(line, validators.result, complain);
    if (!stored.has(`${result.gate} ${result.node}`)) log.admit(result);
  }
}

function attemptsPresent(folder: string): number {
  const names = existsSync(join(folder, "attempts")) ? readdirSync(join(folder, "attempts")) : [];
  return names.filter((name) => /^\d+$/.test(name)).length;
}

/** The plan of the folder's last attempt, if it has one, without the cost of reading its logs. */
export function latestPlan(folder: string): AttemptHead["plan"] | undefined {
  const path = `${attemptFolder(attemptsPresent(folder))}/attempt.json`;
  const text = ifThere(folder, path)?.toString();
  return text ? parse(text, validators.headWithPlan, (why) => damaged(folder, path, why)).plan : undefined;
}

/** The header's text, unless the folder is not one that this release can read. */
export function headerText(folder: string): string {
  refuseIfRollout(folder);
  if (!isAcceptance(folder)) throw new InputError(`${folder} is no acceptance folder: it has no ${HEADER_FILE}`);
  const text = readFileSync(join(folder, HEADER_FILE), "utf8");
  refuseIfNewer(folder, Number(/"format":\s*(\d+)/.exec(text)?.[1]));
  return text;
}

function refuseIfNewer(folder: string, format: number): void {
  if (format > FORMAT)
    throw new InputError(`${folder} has format ${format}, and this release reads up to ${FORMAT}. Upgrade gpu-ladder.`);
}

/**
 * Only the last attempt may lack hashes, since every writer begins by adding them. Any other gap is refused: hashing
 * those files again would seal an edited log as genuine.
 */
function refuseIfUnsealed(folder: string, attempts: Attempt[], hashes: Map<string, string>): void {
  const isSealed = ({ number }: Attempt): boolean =>
    ["attempt.json", "log.jsonl"].every((file) => hashes.has(`${attemptFolder(number)}/${file}`));
  const manifest = manifestText(folder, EVIDENCE_MANIFEST);
  if (
    (attempts.length && !hashes.has(HEADER_FILE)) ||
    !attempts.slice(0, -1).every(isSealed) ||
    !keepsRevisions(folder, manifest)
  )
    throw damaged(folder, EVIDENCE_MANIFEST, manifest ? "it has lost hashes that it held" : "it is missing");
}

export function readHeader(folder: string): Header {
  return parse(headerText(folder), validators.header, (why) => damaged(folder, HEADER_FILE, why));
}

/** Reads the whole record. A file that a verdict rests on and that no longer matches its hash is refused. */
export function readRecord(folder: string): AcceptanceRecord {
  const header = readHeader(folder);
  const hashes = readManifest(folder, EVIDENCE_MANIFEST);
  const read = (path: string): Buffer => {
    if (!existsSync(join(folder, path))) throw damaged(folder, path, "it is missing");
    const bytes = readFileSync(join(folder, path));
    if (hashes.has(path) && hashes.get(path) !== sha256(bytes))
      throw damaged(folder, path, "it was changed after it was written");
    return bytes;
  };
  const sealed = [...hashes.keys()].filter((path) => path.endsWith("/attempt.json")).length;
  const count = Math.max(sealed, attemptsPresent(folder));
  const attempts: Attempt[] = [];
  // Each batch of a rollout stores the same baseline again.
  const baselines = new Map<string, Snapshot>();
  const converter = new Format1Converter();
  for (let number = 1; number <= count; number++) {
    const [headPath = "", logPath = "", baselinePath = ""] = ["attempt.json", "log.jsonl", BASELINE_FILE].map(
      (file) => `${attemptFolder(number)}/${file}`,
    );
    const badHead: Complain = (why) => damaged(folder, headPath, why);
    const stored = parse(read(headPath).toString(), validators.anyHead, badHead);
    const { format = 1 } = stored;
    refuseIfNewer(folder, format);
    const head = checked(format === 1 ? { ...stored, ...FORMAT_1_HEAD } : stored, validators.head, badHead);
    // Before the log, since a run that is under way moves results from here to there.
    const heldPath = `${attemptFolder(number)}/${UNFINISHED_FILE}`;
    const held = hashes.has(heldPath) ? read(heldPath) : hashes.has(headPath) ? undefined : ifThere(folder, heldPath);
    const log = new Log(attempts);
    const entries = readLog(
      read(logPath),
      log,
      Object.keys(format === 1 ? FORMAT_1_SCHEMAS : ENTRY_SCHEMAS),
      (line, why) => damaged(folder, `${logPath}:${line}`, why),
    );
    if (held) admitHeld(held, log, (why) => damaged(folder, heldPath, why));
    const baseline =
      hashes.has(baselinePath) || existsSync(join(folder, baselinePath))
        ? cached(baselines, hashes.get(baselinePath) ?? baselinePath, () =>
            parse(read(baselinePath).toString(), validators.baseline, (why) => damaged(folder, baselinePath, why)),
          )
        : attempts.at(-1)?.baseline;
    const attempt = { ...head, number, entries, baseline };
    attempts.push(format === 1 ? converter.convert(attempt, attempts) : attempt);
  }
  refuseIfUnsealed(folder, attempts, hashes);
  return { folder, header, attempts };
}
