// Reads the terminal's output as an operator would: commands to type, and lines to paste.
import { execFileSync } from "node:child_process";
import { ladder } from "./cli.ts";

/** The words of a printed command, as a shell splits them, without `ladder`. */
export function wordsOf(command) {
  return execFileSync("sh", ["-c", `ladder() { printf '%s\\0' "$@"; }; ${command}`], { encoding: "utf8" })
    .split("\0")
    .slice(0, -1);
}

export function type(command) {
  const words = wordsOf(command.replace("what was found and done", "INC-1, the part was reseated"));
  return ladder(...words, ...(words[0] === "run" ? ["--no-pdf"] : []));
}

/** The command at the end of the line that begins so. */
export function commandAfter(start, { stdout }) {
  return new RegExp(`^\\s*${start}.*?(ladder (?:run|note|worklist|status) .*)$`, "m").exec(stdout)?.[1];
}

/** The printed waivers whose line has this text, as a piece of an inventory. */
export function waiversFor(text, { stdout }) {
  const lines = stdout.split("\n").filter((line) => line.startsWith("  - { ") && line.includes(text));
  return `waivers:\n${approved(lines.join("\n"))}\n`;
}

export function approved(waivers) {
  return waivers.replaceAll('reason: "", approver: ""', "reason: Part on order, approver: The customer");
}
