// A batch in a pod, with a real shell and the real relay. The execs are local processes, which these tests break at will.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Transform } from "node:stream";
import fc from "fast-check";
import pLimit from "p-limit";
import { expect, test } from "vitest";
import { runBatch } from "../../../ladder/remote/batch.ts";
import { KubernetesError } from "../../../ladder/remote/kubernetes/kubectl.ts";
import { POD_FOLDER } from "../../../ladder/remote/kubernetes/manifests.ts";
import { PodShell } from "../../../ladder/remote/kubernetes/pod-shell.ts";
import { endScript, RelayReader } from "../../../ladder/remote/kubernetes/relay-script.ts";
import { openProcess } from "../../../ladder/remote/local.ts";
import { isAlive, scratch, until } from "../../support/cli.ts";

/** `cutAfter` gives, for each exec, the bytes after which it ends as if all were well. */
function localPod({ slots = 8, cutAfter = () => Number.POSITIVE_INFINITY, mostBreaks = 1000 } = {}) {
  const folder = scratch();
  const counts = { execs: 0, breaks: 0 };
  const kubectl = { execs: pLimit(slots), connectMs: 20_000 };
  const pod = {
    setUp: ":",
    done: new Set(),
    loss() {},
    async abandon(batch) {
      (await pod.exec()).stdin.end(endScript([batch]));
    },
    answered() {},
    broke: async (complaint) => (++counts.breaks > mostBreaks ? new KubernetesError(complaint) : undefined),
    async exec() {
      let left = cutAfter(counts.execs++);
      const channel = await openProcess(["sh", "-s"], process.env);
      const stdout = new Transform({
        transform(chunk, _, done) {
          this.push(chunk.subarray(0, Math.max(0, left)));
          left -= chunk.length;
          if (left <= 0) setImmediate(channel.close);
          done();
        },
      });
      const stdin = { end: (script) => channel.stdin.end(script.replaceAll(POD_FOLDER, folder)) };
      return { ...channel, stdin, stdout: channel.stdout.pipe(stdout) };
    },
  };
  const connection = { shell: (isBrief) => new PodShell(kubectl, pod, isBrief), alive: () => true };
  const run = async (script, { seconds = 60, signal, ...more } = {}) =>
    (await runBatch(connection, [{ name: "it", script, seconds, ...more }], { env: [], signal }))[0];
  return { folder, counts, run };
}

test.concurrent("a batch takes one exec, and the next one removes its files", async () => {
  const { run, counts, folder } = localPod();
  expect(await run("printf 'a\\nladder 0 0 over\\n'; sleep 1.5; echo b >&2; exit 7")).toMatchObject({
    stdout: "a\nladder 0 0 over\n",
    stderr: "b\n",
    ending: "exit",
    exitCode: 7,
  });
  await run("true");
  expect([counts.execs, readdirSync(folder).length]).toEqual([2, 1]);
});

test.concurrent("execs that are cut off anywhere lose no byte, and start nothing twice", async () => {
  const cuts = [0, 5, 30, 70_001, 3, 200_000, 17];
  const { run, folder, counts } = localPod({ cutAfter: (exec) => cuts[exec] ?? Number.POSITIVE_INFINITY });
  const { stdout, stderr, ending } = await run(`echo once >>${folder}/ran; seq 60000; seq 30000 >&2`);
  const upTo = (last) => Array.from({ length: last }, (_, at) => `${at + 1}\n`).join("");
  expect([ending, stdout === upTo(60_000), stderr === upTo(30_000), counts.breaks]).toEqual(["exit", true, true, 7]);
  expect(readFileSync(join(folder, "ran"), "utf8")).toBe("once\n");
});

test.concurrent("an exec that ends well in mid-command, and never returns, is a lost connection", async () => {
  const { run } = localPod({ cutAfter: (exec) => (exec ? 0 : 400), mostBreaks: 1 });
  expect(await run("echo Result = PASS; sleep 5")).toMatchObject({
    ending: "connection-lost",
    exitCode: null,
    cause: { message: "the stream ended before the command did" },
  });
});

test.concurrent("more loads than execs all run at once, and each is timed by its node", async () => {
  const { run, folder } = localPod({ slots: 2 });
  const meet = `touch ${folder}/$$.here; until [ $(ls ${folder}/*.here | wc -l) = 6 ]; do sleep 0.1; done`;
  const all = await Promise.all([run("sleep 2"), ...Array.from({ length: 6 }, () => run(meet))]);
  expect(all.map(({ exitCode }) => exitCode)).toEqual(Array(7).fill(0));
  expect(all[0].ms).toBeGreaterThanOrEqual(1990);
});

test.concurrent("a command that waits for an exec does not use up its deadline", async () => {
  const { run } = localPod({ slots: 1 });
  const [, late] = await Promise.all([run("sleep 11", { leavesNothing: true }), run("echo ok", { seconds: 1 })]);
  expect(late).toMatchObject({ ending: "exit", stdout: "ok\n" });
});

test.concurrent.each(["interrupted", "deadline", "too-much-output"])("a command is ended: %s", async (ending) => {
  const { run, folder } = localPod();
  const [file, stop] = [join(folder, "pid"), new AbortController()];
  const script = `echo $$ >${file}.new; mv ${file}.new ${file}; seq 1000; exec sleep 60`;
  const options = { interrupted: {}, deadline: { seconds: 1 }, "too-much-output": { mostBytes: 100 } }[ending];
  const running = run(script, { ...options, signal: stop.signal });
  await until(() => existsSync(file));
  if (ending === "interrupted") stop.abort();
  expect((await running).ending).toBe(ending);
  await until(() => !isAlive(Number(readFileSync(file, "utf8"))), 10);
});

test("a relay's frames are read alike however the chunks fall", () => {
  const frames = fc.array(fc.tuple(fc.string(), fc.string()), { minLength: 1 });
  const property = fc.property(frames, fc.integer({ min: 1, max: 30 }), (all, size) => {
    const [got, ticks] = [["", ""], []];
    const reader = new RelayReader(
      (stream, bytes) => {
        got[stream] += bytes;
      },
      (isOver) => ticks.push(isOver),
    );
    const isLast = all.map((_, at) => at === all.length - 1);
    const text = all
      .map(([out, err], at) => `ladder ${out.length} ${err.length} ${isLast[at] ? "over" : "running"}\n${out}${err}`)
      .join("");
    for (let at = 0; at < text.length; at += size)
      expect(reader.push(Buffer.from(text.slice(at, at + size)))).toBe(true);
    expect([got, ticks]).toEqual([[0, 1].map((stream) => all.map((frame) => frame[stream]).join("")), isLast]);
  });
  fc.assert(property, { seed: 1 });
});
