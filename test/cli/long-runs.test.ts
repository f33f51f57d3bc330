import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { ProgressDisplay } from "../../cli/progress.ts";
import { Terminal } from "../../cli/terminal.ts";
import { atEnd, BIN, isAlive, ladder, scratch, site, start, startLadder, statuses, until } from "../support/cli.ts";

const hasSegment = (out) => existsSync(join(out, "attempts/0001/unfinished.jsonl"));

test.concurrent("a detached run is seen, followed and stopped, and the next run finishes its soak", async () => {
  const { inventory, out, run, status } = await site({ size: 2, soak: { duration: "1h", segment: "1s" } });
  const detached = await ladder("run", "-i", inventory, "--out", out, "--no-pdf", "--detach", "--json");
  const { pid } = detached.json;
  atEnd(() => isAlive(pid) && process.kill(pid, "SIGKILL"));
  expect([detached.code, isAlive(pid)]).toEqual([0, true]);
  const followed = ladder("status", out, "--follow");
  await until(() => hasSegment(out));

  const { code, json } = await status();
  expect([code, json.running.pid, json.next, statuses(json).soak]).toEqual([3, pid, null, "pending"]);
  expect(statuses(json)["nccl-unit"]).toBe("pass");
  const { stdout } = await ladder("status", out);
  expect(stdout).toMatch(/attempt 1 is under way/);
  expect(stdout).not.toMatch(/stale|Next:|ladder run/i);
  expect((await ladder("run", "-i", inventory, "--out", out, "--detach")).stderr).toMatch(/in use by another run/);

  const stopped = await ladder("stop", out);
  expect([stopped.code, stopped.stdout]).toEqual([0, expect.stringMatching(/Report: .*incomplete\.html/)]);
  expect((await followed).stdout).toMatch(
    /nccl-unit +pass.*after attempt 1.*PENDING soak .* of its 1h.*Next: ladder run/s,
  );
  expect(readFileSync(join(out, "run.log"), "utf8")).toContain("Interrupted. What had finished is kept.");
  expect((await ladder("stop", out)).stdout).toMatch(/No run is under way/);

  const [before] = (await status()).json.soak.nodes;
  const [after] = (await run("--soak", `${before.seconds + 2}s`)).json.soak.nodes;
  expect(after.segments - before.segments).toBeLessThanOrEqual(3);
  expect(after.seconds).toBeGreaterThanOrEqual(before.seconds + 2);
});

test.concurrent("under nohup a run outlives SIGHUP", async () => {
  const { inventory, out } = await site({ size: 1 });
  const words = ["run", "-i", inventory, "--out", out, "--no-pdf", "--gate", "soak", "--soak", "4s"];
  const { child, done } = start(["nohup", process.execPath, BIN, ...words]);
  await until(() => hasSegment(out));
  child.kill("SIGHUP");
  expect((await done).code).toBe(0);
});

test.concurrent("the totals of a killed run are sealed with it", async () => {
  const { inventory, out, status } = await site({ size: 1, soak: { duration: "1h", segment: "1s" } });
  const { child, done } = startLadder(["run", "-i", inventory, "--out", out, "--no-pdf", "--gate", "soak"]);
  await until(() => hasSegment(out));
  child.kill("SIGKILL");
  await done;
  const { json } = await status();
  expect([json.running, json.verdict, json.soak.nodes[0].segments > 0]).toEqual([undefined, "incomplete", true]);
  await ladder("report", out, "--no-pdf");
  expect(readFileSync(join(out, "evidence.sha256"), "utf8")).toContain("attempts/0001/unfinished.jsonl");
});

test("a log has a line at least every 30 s, with the time left and the nodes that are awaited", () => {
  vi.useFakeTimers();
  const written = [];
  const stream = { write: (text) => written.push([Date.now(), text]) };
  const progress = new ProgressDisplay(new Terminal(stream), scratch(), "c");
  progress.started(1, 3);
  // Short steps do not put the next line off.
  for (let step = 0; step < 10; step++) {
    progress.begin("p2p", [["n1"], ["n2"], ["n3"]], "node", { mostSeconds: 600 });
    progress.advance("n2", true);
    vi.advanceTimersByTime(15_000);
  }
  progress.close();
  vi.useRealTimers();
  expect(written.slice(1).map(([at], index) => at - written[index][0] <= 30_000)).toEqual(Array(6).fill(true));
  expect(written[1][1]).toBe(
    "  p2p: 1 of 3 nodes done, 1 failing, 25 s spent, 9 min 50 s to the deadline; waiting for n[1,3]\n",
  );
});

test.concurrent("a load that is stopped has the time to call off its engine's work", async () => {
  const { inventory, out, patch, ran, folder } = await site({ size: 1, soak: "1h" });
  const calledOff = join(folder, "called-off");
  patch(
    "node01",
    "tools/dcgmi",
    `trap 'sleep 0.5; : >${calledOff}; exit 1' TERM; echo ready >>"$SIM_NODE/ran"; sleep 600 & wait`,
  );
  const { done } = startLadder(["run", "-i", inventory, "--out", out, "--no-pdf", "--gate", "soak"]);
  await until(() => ran("node01").includes("ready"));
  await ladder("stop", out);
  expect([(await done).code, existsSync(calledOff)]).toEqual([3, true]);
});
