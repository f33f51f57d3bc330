import { checkSignatures, signatureFiles } from "../ladder/record/signatures.ts";
import { verifyFolder } from "../ladder/record/verify.ts";
import { count } from "../ladder/wording.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

export function verify(io: Io, folder: string, flags: { signers?: string; json?: boolean }): number {
  const verification = verifyFolder(folder);
  const { files, altered, unsealed, revisions } = verification;
  const signatures = flags.signers === undefined ? undefined : checkSignatures(folder, verification, flags.signers);
  const code =
    altered.length || signatures?.problems.length
      ? EXIT.failed
      : unsealed.length || !files
        ? EXIT.incomplete
        : EXIT.passed;
  if (flags.json) {
    printJson(io, { ...verification, signatures });
    return code;
  }
  const terminal = new Terminal(io.stdout);
  for (const { path, how } of altered) terminal.line(["fail", how.padEnd(8)], path);
  for (const path of unsealed)
    terminal.line([
      "warn",
      `${path} has no hashes yet: its run is under way or was killed. The next run or report adds them.`,
    ]);
  if (altered.length) terminal.line(["fail", `${count(altered.length, "file")} altered.`]);
  else
    terminal.line(
      ["pass", `${count(files, "file")} match their hashes.`],
      revisions.length ? " Check that a report's first page shows its revision's digest:" : "",
    );
  for (const { revision, digest } of altered.length ? [] : revisions) terminal.line(`  r${revision} ${digest}`);
  for (const { signer, key } of signatures?.good ?? [])
    terminal.line(["pass", `Revision ${signatures?.revision} is signed by ${signer}`], ` with ${key}`);
  for (const problem of signatures?.problems ?? []) terminal.line(["fail", problem]);
  const unchecked = signatures ? 0 : signatureFiles(folder).length;
  if (unchecked)
    terminal.line(["warn", `The latest revision has ${count(unchecked, "signature")}. --signers checks them.`]);
  return code;
}
