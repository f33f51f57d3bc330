import { spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll } from "vitest";
import { stringify } from "yaml";
import { main } from "../../cli/main.ts";
import { orderOf, startCluster } from "../../fixtures/cluster.ts";

export const ROOT = join(import.meta.dirname, "../..");
export const BIN = join(ROOT, "bin/ladder.js");

const cleanups = [];
afterAll(async () => {
  for (const cleanup of cleanups.reverse()) await cleanup();
});

/** Runs when the test file is done. */
export function atEnd(cleanup) {
  cleanups.push(cleanup);
}

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "ladder-test-"));
  atEnd(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

export function saved(name, contents) {
  const path = join(scratch(), name);
  writeFileSync(path, contents);
  return path;
}

function result(code, stdout, stderr) {
  return {
    code,
    stdout,
    stderr,
    get json() {
      if (!stdout.startsWith("{")) throw new Error(`exit ${code}, and no JSON:\n${stdout}${stderr}`);
      return JSON.parse(stdout);
    },
  };
}

/** The command line, in this process. */
export async function ladder(...args) {
  const output = { stdout: "", stderr: "" };
  const stream = (name) => ({
    write(text) {
      output[name] += text;
      return true;
    },
  });
  const code = await main(args.map(String), {
    stdout: stream("stdout"),
    stderr: stream("stderr"),
    interrupt: new AbortController().signal,
  });
  return result(code, output.stdout, output.stderr);
}

/** A program in a process of its own. */
export function start(words, options = {}) {
  const child = spawn(words[0], words.slice(1).map(String), { stdio: ["ignore", "pipe", "pipe"], ...options });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const done = new Promise((resolve, reject) =>
    child.on("error", reject).on("close", (code) => resolve(result(code, output.stdout, output.stderr))),
  );
  return { child, output, done };
}

export function startLadder(args, options) {
  return start([process.execPath, BIN, ...args], options);
}

export async function until(condition, seconds = 60) {
  for (const deadline = Date.now() + seconds * 1000; !(await condition()); await sleep(25)) {
    if (Date.now() > deadline) throw new Error(`still not so after ${seconds} s: ${condition}`);
  }
}

/** A process that has ended may linger as a zombie until something reaps it. */
export function isAlive(pid) {
  try {
    return !readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z ");
  } catch {
    return false;
  }
}

export function injections(faults) {
  return faults.map((text) => ({ fault: text.split("@")[0], nodes: text.split("@")[1]?.split(",") ?? [] }));
}

/** A simulated cluster with an inventory that the test can edit, and an acceptance folder. */
export async function site({ size = 3, profile = "hgx-h100", faults = [], ...more } = {}) {
  const cluster = await startCluster(profile, size, injections(faults));
  atEnd(cluster.stop);
  const folder = scratch();
  const inventory = join(folder, "inventory.yaml");
  const out = join(folder, "acceptance");
  const settings = { ...orderOf(profile, injections(faults)), ...cluster.access };
  const edit = (changes) => writeFileSync(inventory, stringify(Object.assign(settings, changes)));
  edit(more);
  return {
    cluster,
    folder,
    inventory,
    out,
    settings,
    edit,
    setFaults: (...now) => cluster.setFaults(injections(now)),
    run: (...args) => ladder("run", "-i", inventory, "--out", out, "--no-pdf", "--json", ...args),
    status: (...args) => ladder("status", out, "--json", ...args),
    /** The stand-in tools that a node has run since its faults were last set. */
    ran(node) {
      try {
        return readFileSync(join(cluster.hardware.nodeFolder(node), "ran"), "utf8");
      } catch {
        return "";
      }
    },
    /** Replaces what one of a node's tools does, or a file of its own. */
    patch(node, path, change) {
      const file = join(cluster.hardware.nodeFolder(node), path);
      writeFileSync(file, typeof change === "function" ? change(readFileSync(file, "utf8")) : change);
    },
  };
}

/** Each gate's status, for the whole cluster or one node. */
export function statuses({ gates }, node) {
  return Object.fromEntries(gates.map((gate) => [gate.id, node ? gate.nodes[node] : gate.status]));
}

export function gatesThatAre(status, document, node) {
  return Object.entries(statuses(document, node)).flatMap(([id, own]) => (own === status ? id : []));
}

/** The findings, and the checks that are listed under them. */
export function everyCheck({ findings }) {
  return findings.flatMap((finding) => [finding, ...(finding.also ?? [])]);
}
