// SSH signatures over a revision. They are made and checked by ssh-keygen, so agents, hardware keys and certificates work.

import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { lastLine } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import { InputError } from "../input-error.ts";
import { readExactText } from "../inventory/read-text.ts";
import { filesBelow, writeWhole } from "./files.ts";
import { lockFolder } from "./lock.ts";
import { EVIDENCE_MANIFEST, manifestText, REPORTS_MANIFEST, sha256 } from "./manifest.ts";
import { readHeader } from "./read.ts";
import { lastRevision, revisionFolder } from "./revisions.ts";
import { type Verification, verifyFolder } from "./verify.ts";

/** A signature made for anything else, such as a commit, does not count here. */
const NAMESPACE = "gpu-ladder";

function signaturesFolder(revision: number): string {
  return revisionFolder(revision).replace("reports", "signatures");
}

/** What is signed. It holds the reports' hashes too, so that no other PDF can be put beside the same evidence. */
function statementOf(folder: string, revision: number): string {
  return [
    `gpu-ladder report ${readHeader(folder).id}-r${revision}`,
    ...[EVIDENCE_MANIFEST, REPORTS_MANIFEST].map((name) => `${sha256(manifestText(folder, name))}  ${name}`),
    "",
  ].join("\n");
}

/** Why the folder is not exactly as its latest revision describes it. */
function whyUnsettled(folder: string, { altered, unsealed, revisions }: Verification): string | undefined {
  const revision = lastRevision(folder);
  if (!revision) return "it has no report yet";
  if (altered.length) return "files were altered, which `ladder verify` lists";
  const { manifestLength } = revisions.find((one) => one.revision === revision) ?? {};
  return unsealed.length || manifestLength !== manifestText(folder, EVIDENCE_MANIFEST).length
    ? `the record has grown since revision ${revision}, so issue a new one with \`ladder report\``
    : undefined;
}

function keygen(operation: string, args: string[], input?: string): { ok: boolean; said: string; stdout: string } {
  const { status, stdout, stderr, error } = spawnSync("ssh-keygen", ["-Y", operation, ...args], {
    input,
    // A passphrase is asked for only where there is a terminal to read it from.
    stdio: [input === undefined ? "inherit" : "pipe", "pipe", "pipe"],
    encoding: "utf8",
  });
  if ((error as NodeJS.ErrnoException | undefined)?.code === "ENOENT")
    throw new InputError("ssh-keygen is not installed. Signatures need OpenSSH's client, 8.2 or later.");
  return { ok: status === 0, stdout, said: lastLine(stderr) ?? "" };
}

/** The fingerprint of the key that made this signature, if it is one of this statement. */
function keyOf(signature: string, statement: string): string | undefined {
  const { ok, stdout } = keygen("check-novalidate", ["-n", NAMESPACE, "-s", signature], statement);
  return ok ? /SHA256:\S+/.exec(stdout)?.[0] : undefined;
}

function inScratch<T>(work: (scratch: string) => T): T {
  const scratch = mkdtempSync(join(tmpdir(), "ladder-sign-"));
  try {
    return work(scratch);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

export interface Signed {
  revision: number;
  digest: string;
  /** Its fingerprint. */
  key: string;
  path: string;
}

/** Adds a signature of the latest revision. Those of other keys stay. */
export function signLatest(folder: string, keyFile: string): Signed {
  readHeader(folder);
  if (!existsSync(keyFile)) throw new InputError(`--key: ${keyFile}: no such file`);
  const release = lockFolder(folder);
  try {
    const why = whyUnsettled(folder, verifyFolder(folder));
    if (why) throw new InputError(`${folder} cannot be signed: ${why}.`);
    const revision = lastRevision(folder);
    const statement = statementOf(folder, revision);
    return inScratch((scratch) => {
      const file = join(scratch, "statement.txt");
      writeFileSync(file, statement);
      const { ok, said } = keygen("sign", ["-n", NAMESPACE, "-f", keyFile, file]);
      const key = ok && keyOf(`${file}.sig`, statement);
      if (!key) throw new InputError(`--key: ssh-keygen could not sign with ${keyFile}: ${said}`);
      const own = join(folder, signaturesFolder(revision));
      const path = join(own, `${key.replace(/\W+/g, "-")}.sig`);
      mkdirSync(own, { recursive: true });
      writeWhole(join(own, "statement.txt"), statement);
      writeWhole(path, readFileSync(`${file}.sig`, "utf8"));
      return { revision, digest: sha256(manifestText(folder, EVIDENCE_MANIFEST)), key, path };
    });
  } finally {
    release();
  }
}

export interface Signatures {
  revision: number;
  /** Those of the latest revision that are good, and by a listed signer. */
  good: { signer: string; key: string; path: string }[];
  problems: string[];
}

export function signatureFiles(folder: string): string[] {
  return filesBelow(folder, signaturesFolder(lastRevision(folder))).filter((path) => path.endsWith(".sig"));
}

/** Each line is one signer. Its first field has the names. */
function signersIn(text: string, path: string): { names: string; line: string }[] {
  const signers = text.split("\n").flatMap((line, index) => {
    if (/^\s*(#|$)/.test(line)) return [];
    const [, quoted, bare] = /^\s*(?:"([^"]+)"|(\S+))\s.*?(?<!\S)(?:ssh|ecdsa|sk)-\S+\s+AAAA/.exec(line) ?? [];
    if (!(quoted ?? bare))
      throw new InputError(
        `${path}:${index + 1}: expected a name and then a public key, as in "acme ssh-ed25519 AAAA..."`,
      );
    return { names: quoted ?? bare ?? "", line };
  });
  if (!signers.length) throw new InputError(`${path}: no signer is listed`);
  return signers;
}

/** Every signer in the file must have signed the folder as it is now, and nobody else. */
export function checkSignatures(folder: string, verification: Verification, signersFile: string): Signatures {
  const due = signersIn(readExactText(signersFile), signersFile);
  const revision = lastRevision(folder);
  const why = whyUnsettled(folder, verification);
  if (why) return { revision, good: [], problems: [`No signature covers this folder: ${why}.`] };
  const statement = statementOf(folder, revision);
  const result: Signatures = { revision, good: [], problems: [] };
  const missing = new Set(due);
  inScratch((scratch) => {
    const allowed = join(scratch, "allowed_signers");
    for (const path of signatureFiles(folder)) {
      const given = ["-f", allowed, "-s", join(folder, path)];
      const key = keyOf(join(folder, path), statement);
      // One line at a time, since two may share a name.
      const lines = (key ? due : []).filter(({ line }) => {
        writeFileSync(allowed, `${line}\n`);
        const names = keygen("find-principals", given, "").stdout.split(/[\n,]/).filter(Boolean);
        return names.some((name) => keygen("verify", [...given, "-n", NAMESPACE, "-I", name], statement).ok);
      });
      for (const line of lines) missing.delete(line);
      const [signer, other] = distinct(lines.map(({ names }) => names));
      if (!key)
        result.problems.push(`${path} is no signature of this folder: it, or the folder's hashes, changed since.`);
      else if (!signer) result.problems.push(`${path} is by a key that ${signersFile} does not allow: ${key}`);
      else if (other) result.problems.push(`${signersFile} gives one key to both ${signer} and ${other}: ${key}`);
      else result.good.push({ signer, key, path });
    }
  });
  result.problems.push(...[...missing].map(({ names }) => `${names} has not signed revision ${revision}.`));
  return result;
}
