import { hash } from "node:crypto";
import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";

/** Tells a live process from a dead one, and on Linux also from a later one with the same id. */
export function lifeOf(pid: number): string | null {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EPERM") return null;
  }
  if (!existsSync(`/proc/${pid}/stat`)) return "alive";
  const [state, ...fields] = readFileSync(`/proc/${pid}/stat`, "utf8")
    .replace(/^.*\) /s, "")
    .split(" ");
  return state === "Z" ? null : (fields[18] ?? "alive");
}

/** `life` is what `lifeOf` gave while it ran. Where /proc hides other users' processes, only their ids can be told. */
export function hasEnded(pid: number, life: string | undefined): boolean {
  const now = lifeOf(pid);
  return now !== life && now !== "alive";
}

/** Where this process's id means this process. Containers may share a host name, and not their ids. */
function here(): string {
  const ofLinux = existsSync("/proc/self/ns/pid")
    ? [readFileSync("/proc/sys/kernel/random/boot_id", "utf8"), readlinkSync("/proc/self/ns/pid")]
    : [];
  return hash("sha256", [hostname(), ...ofLinux].join()).slice(0, 16);
}

/** A name for this process that can be left on other machines. */
export function ownProcess(): string {
  return `${here()}-${process.pid}-${lifeOf(process.pid)}`;
}

/** Whether that name is of a process that ran here and has ended. Of one that ran elsewhere, nothing can be told. */
export function isDeadHere(name: string): boolean {
  const [where, pid, life] = name.split("-");
  return where === here() && hasEnded(Number(pid), life);
}
