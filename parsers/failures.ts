// Signs that some command failed, in text that is saved beside a tool's output.
import { firstComplaint, lines } from "./text.ts";

/** What a shell, ssh, a launcher or any program says as it fails, and no tool prints as part of a good result. */
const FAILURES = [
  /^[\w./-]+: (?:.{0,300}[ :])?(?:error\b|fatal\b|failed:|cannot (?:open|execute)|not found$|No such file|Permission denied|can't read|a password is required)/,
  /^(?:Error|ERROR|Fatal|FATAL)\b|^"runtime_error" ?:|^Failed to |^Command '.{1,80}' not found|^Access denied/,
  /^There are not enough slots|An error occurred in MPI_Init|\] Caught signal \d|(?:^|\s)\^C/,
  /^(?:Connection (?:closed|reset|refused|timed out)|Connection to \S+ closed by|Host key verification failed|kex_exchange)/,
  /^(?:\S+: line \d+: +\d+ )?(?:Segmentation fault|Bus error|Killed|Terminated|Aborted|Illegal instruction)\b/,
  /^(?:mpirun|mpiexec|prterun) (?:noticed|detected|has exited|was unable)|^(?:ORTE|PRTE) (?:was unable|has lost)|^\S+ \*\*\* Process received signal/,
];
/** What logins print on healthy nodes. */
export const LOGIN_NOISE =
  /^(?:mesg|stty|tput|libibverbs|sudo: unable to resolve)|\bwarning\b|: (?:module|conda): |(?:not|n't) chdir|cannot be preloaded|^\S*(?:bashrc|profile)\S*: /i;

/** The first line that says that some command failed. `isOwn` matches some lines that the tool prints. */
export function firstFailure(text: string, isOwn: RegExp): string | undefined {
  return lines(text).find(
    (line) => !isOwn.test(line) && FAILURES.some((pattern) => pattern.test(line)) && !LOGIN_NOISE.test(line),
  );
}

/** Whether text that is no tool's result holds any complaint, known or not. */
export function complains(text: string, isOwn: RegExp): boolean {
  const said = lines(text).filter((line) => !LOGIN_NOISE.test(line) && !isOwn.test(line));
  return !!(firstFailure(text, isOwn) ?? firstComplaint(said.join("\n")));
}
