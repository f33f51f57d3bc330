import { verifyFolder } from "../ladder/record/verify.ts";
import { count } from "../ladder/wording.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

export function verify(io: Io, folder: string, flags: { json?: boolean }): number {
  const verification = verifyFolder(folder);
  const { files, altered, unsealed, revisions } = verification;
  const code = altered.length ? EXIT.failed : unsealed.length || !files ? EXIT.incomplete : EXIT.passed;
  if (flags.json) {
    printJson(io, verification);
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
      revisions.length ? " The digest in a report must be that of its revision:" : "",
    );
  for (const { revision, digest } of altered.length ? [] : revisions) terminal.line(`  r${revision} ${digest}`);
  return code;
}
