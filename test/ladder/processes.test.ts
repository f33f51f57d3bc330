import { spawnSync } from "node:child_process";
import { expect, test, vi } from "vitest";
import { isDeadHere, ownProcess } from "../../ladder/processes.ts";

const hidden = vi.hoisted(() => new Set());
vi.mock("node:fs", async (original) => {
  const fs = await original();
  return { ...fs, existsSync: (path) => !hidden.has(path) && fs.existsSync(path) };
});

test("only a process that ran here, and is seen to have ended, is dead", () => {
  const [here, pid, life] = ownProcess().split("-");
  const ended = spawnSync("true").pid;
  const names = [ownProcess(), `${here}-${ended}-${life}`, `${here}-${pid}-1`, `elsewhere-${ended}-${life}`];
  expect(names.map(isDeadHere)).toEqual([false, true, true, false]);
  hidden.add(`/proc/${pid}/stat`);
  expect(isDeadHere(names[0])).toBe(false);
});
