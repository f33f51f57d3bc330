import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv, type ValidateFunction } from "ajv";
import { InputError } from "../input-error.ts";
import {
  type AcceptanceRecord,
  type Attempt,
  AttemptHead,
  admit,
  attemptFolder,
  ENTRY_SCHEMAS,
  type Entry,
  FORMAT,
  Header,
} from "./entries.ts";
import { EVIDENCE_MANIFEST, readManifest, sha256 } from "./manifest.ts";
import { BASELINE_FILE, type Snapshot } from "./snapshot.ts";

export const HEADER_FILE = "acceptance.json";

const ajv = new Ajv();

export function isAcceptance(folder: string): boolean {
  return existsSync(join(folder, HEADER_FILE));
}

function damaged(folder: string, path: string, why: string): InputError {
  return new InputError(
    `${join(folder, path)}: the record is damaged: ${why}. Restore the file from a copy; \`ladder verify\` lists all that was altered.`,
  );
}

function parse<T>(
  text: string,
  validatorFor: (value: { kind?: string }) => ValidateFunction | undefined,
  complain: (why: string) => Error,
): T {
  let value: { kind?: string };
  try {
    value = JSON.parse(text) ?? {};
  } catch {
    throw complain("it is not JSON");
  }
  const validate = validatorFor(value);
  if (!validate?.(value))
    throw complain(validate ? ajv.errorsText(validate.errors, { dataVar: "it" }) : "it is of no known kind");
  return value as T;
}

export function readHeader(folder: string): Header {
  if (!isAcceptance(folder)) throw new InputError(`${folder} is no acceptance folder: it has no ${HEADER_FILE}`);
  const text = readFileSync(join(folder, HEADER_FILE), "utf8");
  const format = Number(/"format":\s*(\d+)/.exec(text)?.[1]);
  if (format > FORMAT)
    throw new InputError(`${folder} has format ${format}, and this release reads up to ${FORMAT}. Upgrade gpu-ladder.`);
  return parse(
    text,
    () => ajv.compile(Header),
    (why) => damaged(folder, HEADER_FILE, why),
  );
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
  const present = existsSync(join(folder, "attempts")) ? readdirSync(join(folder, "attempts")) : [];
  const sealed = [...hashes.keys()].filter((path) => path.endsWith("/attempt.json")).length;
  const count = Math.max(sealed, present.filter((name) => /^\d+$/.test(name)).length);
  const validators = new Map(Object.entries(ENTRY_SCHEMAS).map(([kind, schema]) => [kind, ajv.compile(schema)]));
  const attempts: Attempt[] = [];
  let seq = 0;
  for (let number = 1; number <= count; number++) {
    const [headPath, logPath] = ["attempt.json", "log.jsonl"].map((name) => `${attemptFolder(number)}/${name}`) as [
      string,
      string,
    ];
    const head = parse<AttemptHead>(
      read(headPath).toString(),
      () => ajv.compile(AttemptHead),
      (why) => damaged(folder, headPath, why),
    );
    const log = read(logPath);
    const entries: Entry[] = [];
    const surveys = new Map<string, Entry<"survey">>();
    // A last line without its newline is what a crash or a full disk leaves, and was never part of the record.
    for (let start = 0, end = log.indexOf(10); end >= 0; start = end + 1, end = log.indexOf(10, start)) {
      const complain = (why: string): Error => damaged(folder, `${logPath}:${entries.length + 1}`, why);
      const entry = parse<Entry>(log.toString("utf8", start, end), ({ kind = "" }) => validators.get(kind), complain);
      entries.push(admit(entry, number, ++seq, surveys));
    }
    attempts.push({ ...head, number, entries });
  }
  const baselines = attempts.map(({ number }) => `${attemptFolder(number)}/${BASELINE_FILE}`);
  const path = baselines.findLast((file) => hashes.has(file) || existsSync(join(folder, file)));
  const baseline = path
    ? parse<Snapshot>(
        read(path).toString(),
        () => ajv.compile({ type: "object", required: ["nodes"] }),
        (why) => damaged(folder, path, why),
      )
    : undefined;
  return { folder, header, attempts, baseline };
}

export function latestAttempt({ folder, attempts }: AcceptanceRecord): Attempt {
  const attempt = attempts.at(-1);
  if (!attempt) throw new InputError(`${folder} holds no attempt yet. Start with \`ladder run\`.`);
  return attempt;
}
