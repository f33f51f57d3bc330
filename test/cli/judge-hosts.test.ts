import { describe, expect, test } from "vitest";
import { plainSpec } from "../../ladder/inventory/specs.ts";
import { judgeSaved } from "../../ladder/judge/saved/judge-saved.ts";
import { corpus, samples } from "../support/corpus.ts";
import { outputOf } from "../support/outputs.ts";

const spec = plainSpec("hgx-h100");
const eachLine = (prefix) => (text, host, rank) =>
  text
    .replace(/\n$/, "")
    .replace(/^/gm, () => prefix(host, rank))
    .concat("\n");
const RULER = "-".repeat(15);

/** How each tool marks what a host printed, and what it calls the second host. */
const COLLECTORS = {
  pdsh: [eachLine((host) => `${host}: `), "gpu02"],
  "clush -b": [(text, host) => `${RULER}\n${host}\n${RULER}\n${text}\n`, "gpu02"],
  "clush -bL": [eachLine((host) => `${host.replace(/\d+/, "[$&]")}: `), "gpu02"],
  "srun -l": [eachLine((_, rank) => ` ${rank}: `), "task 1"],
  "mpirun 4": [eachLine((_, rank) => `[1,${rank}]<stdout>:`), "rank 1"],
  "mpirun 5": [eachLine((_, rank) => `[prterun-gpu01-4242@1,${rank}]<stdout>: `), "rank 1"],
  "kubectl logs": [eachLine((host) => `[pod/${host}/main] 2026-01-02T03:04:05.123456789Z `), "gpu02"],
  "a loop": [(text, host) => `==== ${host} ====\n${text}\n`, "gpu02"],
};

const FAULTS = {
  "nvidia-smi": "ecc-uncorrectable",
  nvlink: "nvlink-down",
  topo: "gpu-isolated",
  ibstat: "rail-half-rate",
  "device-query": "uvm-missing",
  "bandwidth-test": "slow-host-copy",
  nvbandwidth: "slow-host-copy",
  p2p: "slow-pair",
  "kernel-log": "xid-in-log",
  dcgm: "gpu-pcie-x8",
};

const gist = ({ verdict, findings, measurements }) => ({
  verdict,
  findings: findings.map(({ check, outcome, observed }) => [check, outcome, observed]),
  values: measurements.map(({ id, value }) => [id, value]),
});

describe.each(Object.entries(FAULTS))("%s", (tool, fault) => {
  const [good, bad] = [outputOf(tool), outputOf(tool, fault)];
  const failing = (text) => [
    ...new Set(judgeSaved(tool, text, spec).findings.flatMap(({ outcome, node }) => (outcome === "warn" ? [] : node))),
  ];

  test.each(Object.entries(COLLECTORS))("reads the same under %s, and names the host", (_, [mark, second]) => {
    for (const text of [good, bad])
      expect(gist(judgeSaved(tool, mark(text, "gpu01", 0), spec))).toEqual(gist(judgeSaved(tool, text, spec)));
    const hosts = [good, bad, good].map((text, rank) => mark(text, `gpu0${rank + 1}`, rank));
    expect(failing(hosts.join(""))).toEqual([second]);
  });

  test("hosts whose lines are mixed are told apart", () => {
    const [first, second] = [good, bad].map((text, at) => COLLECTORS.pdsh[0](text, `gpu0${at + 1}`).split("\n"));
    const mixed = Array.from({ length: first.length + second.length }, (_, at) => [first[at] ?? [], second[at] ?? []]);
    expect(failing(mixed.flat(2).join("\n"))).toEqual(["gpu02"]);
  });

  test("a fault among outputs with no host's name is not dropped, wherever it stands", () => {
    for (const texts of [
      [bad, good],
      [good, bad],
    ])
      expect(judgeSaved(tool, texts.join("\n"), spec).verdict).toBe("fail");
  });

  test.each(["== @ ==", "=== Node: @ ===", "--- Checking @ (192.0.2.1) ---", "[@]", "@:", "@"])(
    "under the heading `%s`, a host with no result is named",
    (heading) => {
      for (const lost of ["", "Host key verification failed.\n"]) {
        const hosts = [good, lost, good].map((text, at) => `${heading.replace("@", `gpu0${at + 1}`)}\n${text}\n`);
        expect(failing(hosts.join(""))).toEqual(["gpu02"]);
      }
    },
  );

  test.each([
    "./tool: error while loading shared libraries: libcudart.so.12: cannot open shared object file",
    "Segmentation fault (core dumped)",
    "Error: Unable to complete diagnostic",
    "bash: line 1: /opt/bin/tool: No such file or directory",
    "Connection closed by 192.0.2.2 port 22",
  ])("good output does not pass with `%s` after it", (line) => {
    expect(judgeSaved(tool, `${good}\n${line}\n`, spec).verdict).not.toBe("pass");
  });

  test("a script's other headings are no hosts", () => {
    const text = `=== Start ===\n=== gpu01 ===\n--- ${tool} ---\n${bad}\n=== Done ===\n`;
    expect(failing(text)).toEqual(["gpu01"]);
    expect(failing(`=== alpha ===\n${good}\n=== beta ===\n${good}\n=== gamma ===\n=== Done ===\n`)).toEqual(["gamma"]);
  });

  test.each([
    ["192-0-2-1", "192-0-2-2", "192-0-2-2"],
    ["ops@gpu_01", "ops@gpu_02", "ops@gpu_02"],
    ["gpu01", "head", "head"],
    ["H100 gpu01", "H100 gpu02", "gpu02"],
  ])("under the headings %s and %s, the second host is named", (first, second, host) => {
    const text = `=== HGX H100 acceptance ===\n=== ${first} ===\n${good}\n=== ${second} ===\n`;
    for (const rest of ["", bad]) expect(failing(`${text}${rest}`)).toEqual([host]);
  });

  test.each([
    "srun: error: Task launch for StepId=812.0 failed on node gpu03: Communication connection failure",
    'Error from server (BadRequest): container "main" in pod "gpu02" is waiting to start',
  ])("a launcher's `%s` is not dropped", (line) => {
    expect(judgeSaved(tool, `${COLLECTORS.pdsh[0](good, "gpu01")}${line}\n`, spec).verdict).toBe("incomplete");
  });

  test("what a login prints changes nothing", () => {
    const noise =
      "sudo: unable to resolve host gpu01\nbash: warning: setlocale: LC_ALL: cannot change locale\nbash: module: command not found\n/home/ops/.bashrc: line 9: env: No such file or directory\n";
    expect(judgeSaved(tool, `${noise}${good}\nConnection to gpu01 closed.\n`, spec).verdict).toBe("pass");
  });

  test.each([
    "pdsh@head: gpu02: ssh exited with exit code 255",
    "clush: gpu02: exited with exit code 1",
    "gpu02: ssh: connect to host gpu02 port 22: No route to host",
  ])("a host of which the file says `%s` is no pass", (line) => {
    expect(failing(`${COLLECTORS.pdsh[0](good, "gpu01")}${line}\n`)).toEqual(["gpu02"]);
  });
});

describe.each([[[]], [["rail-slow"]], [["gdr-off"]]])("an NCCL job with %j", (faults) => {
  const text = outputOf("nccl", ...faults);
  test.each(Object.entries(COLLECTORS))("reads the same under %s", (_, [mark]) => {
    expect(gist(judgeSaved("nccl", mark(text, "node01", 0), spec))).toEqual(gist(judgeSaved("nccl", text, spec)));
  });
});

test("a host that ran alone and failed is not merged into another's job", () => {
  const [mark] = COLLECTORS.pdsh;
  const good = mark(outputOf("nccl-1node"), "node01");
  const lastRow = (busbw) =>
    `8589934592 2147483648 float sum -1 ${`1.0 ${(busbw / 1.75).toFixed(2)} ${busbw}.00 0 `.repeat(2)}`;
  for (const text of [
    good + mark("Segmentation fault", "node02"),
    good + mark("node02: Test CUDA failure common.cu:891 'system not yet initialized'", "node02"),
    mark(lastRow(478), "node01") + mark(lastRow(200), "node02"),
  ])
    expect(judgeSaved("nccl", text, spec).findings.map(({ node }) => node)).toEqual(["node02"]);
});

test("a job's list of its hosts is no list of outputs", () => {
  expect(judgeSaved("nccl", `node01\nnode02\n${outputOf("nccl")}`, spec).verdict).toBe("pass");
});

test("a task on another host that never printed its table is named", () => {
  const [mark] = COLLECTORS["srun -l"];
  const text = mark(outputOf("nccl-1node"), "", 0) + mark("node02:7:7 [0] NCCL INFO Bootstrap: Using eth0", "", 1);
  expect(judgeSaved("nccl", text, spec).verdict).toBe("incomplete");
});

test("a launch that fails after a good table is not dropped", () => {
  const text = `${outputOf("nccl")}ORTE was unable to reliably start one or more daemons.\n`;
  expect(judgeSaved("nccl", text, spec).verdict).toBe("incomplete");
});

test("a table without its header is judged by its rows", () => {
  const rows = (...faults) =>
    outputOf("nccl", ...faults)
      .match(/^ +\d+ +\d+ +float.*\n/gm)
      .join("");
  expect([rows(), rows("rail-slow")].map((text) => judgeSaved("nccl", text, spec).verdict)).toEqual(["pass", "fail"]);
});

test("a fabric that is still in progress fails, with a profile or without", () => {
  const text = outputOf("nvidia-smi").replace("Completed", "In Progress");
  for (const profile of [spec, undefined])
    expect(judgeSaved("nvidia-smi", text, profile).findings).toMatchObject([
      { check: "fabric.state", outcome: "fail" },
    ]);
});

const FOLDERS = {
  "nvidia-smi-xml": "nvidia-smi",
  "nvidia-smi-errors": "nvidia-smi",
  "nvidia-smi-nvlink": "nvlink",
  topo: "topo",
  ibstat: "ibstat",
  "device-query": "device-query",
  "bandwidth-test": "bandwidth-test",
  nvbandwidth: "nvbandwidth",
  p2p: "p2p",
  "nccl-tests": "nccl",
  "nccl-debug": "nccl",
  xid: "kernel-log",
  "dcgm-diag": "dcgm",
};

test.runIf(corpus).each(Object.entries(FOLDERS))(
  "real output in %s reads the same under every prefix",
  (folder, tool) => {
    for (const { file, text } of samples(folder)) {
      const plain = gist(judgeSaved(tool, text, spec));
      for (const [name, [mark]] of Object.entries(COLLECTORS))
        expect(gist(judgeSaved(tool, mark(text, "gpu01", 0), spec)), `${file} under ${name}`).toEqual(plain);
    }
  },
);
