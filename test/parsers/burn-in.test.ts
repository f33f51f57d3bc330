import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readTelemetry, withTelemetry } from "../../ladder/jobs/soak/telemetry.ts";
import { eventLog } from "../../ladder/probes/event-log.ts";
import { parseDcgm } from "../../parsers/dcgm.ts";
import { parseEventLog } from "../../parsers/event-log.ts";
import { parseGpuBurn } from "../../parsers/gpu-burn.ts";
import { parseSmartLog } from "../../parsers/nvme.ts";
import { Unreadable } from "../../parsers/text.ts";
import { ladder, saved } from "../support/cli.ts";
import { corpus } from "../support/corpus.ts";

const samples = corpus && join(corpus, "../samples");

/** Each step gives the two GPUs' counts of work, and of errors. */
function burn(steps, verdicts = ["OK", "OK"]) {
  const progress = steps.map(([a, b, errors = 0], step) => {
    const percent = (100 * (step + 1)) / steps.length;
    return `\r${percent.toFixed(1)}%  proc'd: ${a} (400000 Gflop/s) - ${b} (400000 Gflop/s)   errors: 0 - ${errors}   temps: 60 C - 61 C `;
  });
  const end = verdicts.map((verdict, index) => `\tGPU ${index}: ${verdict}\n`).join("");
  return `Burning for 100 seconds.\n${progress.join("")}\nKilling processes.. done\n\nTested 2 GPUs:\n${end}`;
}

const steady = (second) => Array.from({ length: 10 }, (_, step) => [(step + 1) * 100, ...second((step + 1) * 100)]);

test.for([
  ["healthy", burn(steady((done) => [done])), 0, []],
  ["hung, and called OK", burn(steady((done) => [Math.min(done, 500)])), 1, ["gemm.speed GPU 1"]],
  [
    "hung, like the other",
    burn(Array(10).fill([100, 100])).replace("100 seconds", "720 seconds"),
    1,
    ["gemm.speed GPU 0", "gemm.speed GPU 1"],
  ],
  ["wrong once", burn(steady((done) => [done, done === 300 ? 7 : 0])), 1, ["data.corruption GPU 1"]],
  [
    "FAULTY with no count",
    burn(
      steady((done) => [done]),
      ["OK", "FAULTY"],
    ),
    1,
    ["data.corruption GPU 1"],
  ],
  [
    "dead",
    burn(
      steady((done) => (done > 300 ? [-1, -1] : [done])),
      ["OK", "FAULTY"],
    ),
    1,
    ["tool.fault GPU 1"],
  ],
  ["idle, and called OK", burn(steady(() => [0])), 3, ["tool.error GPU 1"]],
  [
    "cut off",
    burn(
      steady((done) => [done]),
      [],
    ),
    3,
    ["tool.error gpu-burn"],
  ],
])("gpu-burn with a GPU that is %s", async ([, text, code, findings]) => {
  const judged = await ladder("judge", "gpu-burn", saved("burn.txt", text), "--json");
  const stopping = judged.json.findings.filter(({ outcome }) => outcome !== "unjudged");
  expect([judged.code, stopping.map(({ check, part }) => `${check} ${part}`)]).toEqual([code, findings]);
});

test("DCGM's GEMM speeds are read from its report and its table, and a slow GPU fails", async () => {
  const said = (gpu, speed) => `GPU ${gpu} calculated at approximately ${speed} gigaflops during this test`;
  const results = ["38012.55", "30120.00"].map((speed, gpu) => ({
    gpu_id: gpu,
    status: "Pass",
    info: said(gpu, speed),
  }));
  const report = { "DCGM GPU Diagnostic": { test_categories: [{ tests: [{ name: "Diagnostic", results }] }] } };
  const { json } = await ladder("judge", "dcgm", saved("diag.json", JSON.stringify(report)), "--json");
  expect(json.findings).toMatchObject([{ check: "gemm.speed", part: "GPU 1", observed: 30.12, outcome: "fail" }]);
  const row = (name, cell) => `| ${name.padEnd(26)}| ${cell.padEnd(47)}|`;
  const pieces = said(3, "38012.55").match(/.{1,45}/g);
  const table = [
    row("Diagnostic", "Result"),
    row("Diagnostic", "Pass - All"),
    row("Info", pieces[0]),
    row("", pieces[1]),
  ];
  expect([...parseDcgm([...table, "+---+---+"].join("\n")).gflops]).toEqual([[3, 38012.55]]);
});

/** Runs the node's own script over an nvidia-smi that offers these fields and prints these samples, a second apart. */
function summarise(rows) {
  const fields = Object.keys(rows[0]).filter((name) => name !== "at" && name !== "silence");
  const now = Date.now() - rows.length * 1000;
  const samples = rows.map((row, index) => {
    const time = new Date(now + (row.at ?? index) * 1000).toISOString();
    return JSON.stringify({ ...row, timestamp: time.slice(0, 23).replace("T", " ").replaceAll("-", "/") });
  });
  const smi = saved(
    "nvidia-smi",
    `#!${process.execPath}
const [, asked] = process.argv[2].split("=");
if (!asked) console.log(${JSON.stringify(fields.map((name) => `"${name}"`).join("\n"))});
else for (const row of [${samples}]) console.log(asked.split(",").map((name) => row[name] ?? process.exit(2)).join(", "));`,
  );
  chmodSync(smi, 0o755);
  const stamps = [0, (rows.at(-1).at ?? rows.length - 1) + (rows.at(-1).silence ?? 0)].map(
    (seconds) => `date -d @${Math.ceil(now / 1000) + seconds}`,
  );
  const date = `date() { if [ -z "$begun" ]; then begun=1; command ${stamps[0]} "$@"; else command ${stamps[1]} "$@"; fi; }`;
  const script = withTelemetry({ plan: {}, facts: { tools: { "nvidia-smi": { path: smi } } } }, "wait $sampler", 60);
  return readTelemetry(execFileSync("sh", ["-c", `exec 2>&1; ${date}\n${script}`], { encoding: "utf8" }));
}

const BUSY = { "pci.bus_id": "00000000:AB:00.0", "utilization.gpu": 100, "clocks_throttle_reasons.active": "0x0000" };
const minute = (change) => Array.from({ length: 60 }, (_, second) => ({ ...BUSY, ...change(second) }));
const summaryOf = (rows) => summarise(rows).gpus.get("0000:ab:00.0");

test.for([
  ["0x0004", 25, []],
  ["0x0024", 25, []],
  ["0x0024", 3, ["software thermal slowdown"]],
  ["0x0020", 25, ["software thermal slowdown"]],
  ["0x0008", 25, ["hardware slowdown"]],
  ["0x0048", 25, ["hardware thermal slowdown"]],
  ["0x008C", 25, ["power brake"]],
])("one sample with the reasons %s and a margin of %i is %j", ([reasons, margin, expected]) => {
  const rows = minute((second) => ({
    "clocks_throttle_reasons.active": second === 40 ? reasons : "0x0000",
    "temperature.gpu.tlimit": margin,
  }));
  const { slowdowns } = summarise(rows);
  expect(slowdowns.map(({ reason }) => reason)).toEqual(expected);
  for (const { afterSeconds } of slowdowns) expect(Math.abs(afterSeconds - 40)).toBeLessThanOrEqual(1);
});

test("a link's idle speed, and what the driver does not offer or give, are left out", () => {
  const rows = minute((second) => ({
    "utilization.gpu": second < 10 ? 0 : 100,
    "pcie.link.gen.current": second < 11 ? 1 : 5,
    "pcie.link.width.current": second === 30 ? 8 : 16,
    "temperature.memory": "N/A",
    "power.draw": second < 10 ? "70.00" : "650.00",
  }));
  expect(summaryOf(rows)).toMatchObject({
    ...{ busySeconds: 49, pcieGen: 5, pcieWidth: 8, powerW: 650 },
    ...{ memoryHottestC: null, clockMHz: null, uncorrectedEcc: null },
  });
});

test.for([
  ["in the middle", (second) => ({ at: second < 30 ? second : second + 44 })],
  ["at the end", (second) => (second === 59 ? { silence: 45 } : {})],
])("a gap %s is seen, and is not counted as load", ([, change]) => {
  const { gapSeconds, busySeconds } = summaryOf(minute(change));
  expect([Math.abs(gapSeconds - 45) <= 1, busySeconds < 60]).toEqual([true, true]);
});

test.for([
  ['{"critical_warning":0,"media_errors":0}', { warnings: [], mediaErrors: 0 }],
  [
    '{\n "critical_warning" : 9,\n "media_errors" : "1,024"\n}',
    { warnings: [expect.any(String), "it is read-only"], mediaErrors: 1024 },
  ],
  [
    '{"critical_warning":{"value":2,"temp_threshold":1},"media_errors":3}',
    { warnings: ["temperature is out of range"] },
  ],
])("nvme's log %s", ([text, expected]) => {
  expect(parseSmartLog(text)).toMatchObject(expected);
});

test.for([
  [["03/09/2024 | 14:45:00 | Memory #0x53 | Uncorrectable ECC | Asserted"], ["fault"]],
  [["03/09/24 | 02:45:00 PM UTC | Processor CPU1 | IERR | Asserted"], ["fault"]],
  [["03/09/24 | 02:45:00 AM UTC | Processor CPU1 | IERR | Asserted"], []],
  [["01/01/2031 | 00:00:00 | Processor CPU1 | IERR | Asserted"], []],
  [[" Pre-Init  |0000000041| Processor CPU1 | IERR | Asserted"], ["past"]],
  [
    [
      "03/09/2024 | 14:45:00 | Power Unit #0x01 | Power off/down | Asserted",
      " Pre-Init  |0000000041| Processor | IERR | Asserted",
    ],
    ["fault"],
  ],
  [
    ["03/09/2024 | 14:45:00 | Fan FAN3 | Lower Non-recoverable going low  | Asserted | Reading 0 < Threshold 100 RPM"],
    ["fault"],
  ],
  [
    ["Asserted", "Deasserted"].map(
      (way) => `03/09/2024 | 14:45:00 | Fan FAN3 | Lower Non-recoverable going low  | ${way}`,
    ),
    ["past"],
  ],
  [
    ["Redundancy Lost", "Fully Redundant"].map((what) => `03/09/2024 | 14:45:00 | Power Unit PS | ${what} | Asserted`),
    ["past"],
  ],
  [["03/09/2024 | 14:45:00 | Temperature Inlet | Upper Non-critical going high | Asserted"], []],
  [["01/02/2024 | 10:00:00 | Event Logging Disabled SEL | Log full | Asserted"], ["minor"]],
])("an hour after the boot, the BMC's %j is %j", ([entries, gravities]) => {
  const log = parseEventLog(
    `${entries.map((entry, id) => `  ${id + 1} | ${entry}\n`).join("")}03/09/2024 15:30:00\n3600.00 1.00`,
  );
  expect(eventLog.measurements["bmc.event"].get(log).flatMap(({ gravity }) => gravity ?? [])).toEqual(gravities);
});

test("an event log that cannot be placed in time is not taken for an empty one", () => {
  expect(() => parseEventLog("SEL has no entries\nS+ 00:12:01\n3600.00 1.00")).toThrow(Unreadable);
  expect(() => parseEventLog("03/09/2024 15:30:00\n3600.00 1.00")).toThrow(Unreadable);
});

describe.skipIf(!samples || !existsSync(samples))("real output", () => {
  test.for([
    ["faulty-exit-0", 1, /data.corruption/],
    ["ok-without-work", 3, /shows no work/],
    ["died", 3, /every worker of gpu-burn died/],
    ["healthy-head", 3, /ends before its verdict/],
  ])("gpu-burn's %s does not pass", async ([name, code, cause]) => {
    const judged = await ladder("judge", "gpu-burn", join(samples, `gpu-burn/${name}.txt`));
    expect([judged.code, judged.stdout]).toEqual([code, expect.stringMatching(cause)]);
  });

  test("a healthy gpu-burn's speed is read", () => {
    const [gpu] = parseGpuBurn(readFileSync(join(samples, "gpu-burn/healthy-head.txt"), "utf8")).gpus;
    expect(gpu).toMatchObject({ wasWrong: false, died: false, gflops: expect.closeTo(3022, -1) });
  });

  test.for([
    ["h100-load", { hottestC: 59, clockMHz: 1980, pcieGen: 5, slowedSeconds: 0, busySeconds: 59 }],
    ["h200-load", { hottestC: 52, clockMHz: 1980, slowedSeconds: 0, busySeconds: 59 }],
    ["l40s-power-cap-counter", { memoryHottestC: null, slowedSeconds: 0 }],
  ])("the fields of a real %s are summarised", ([name, expected]) => {
    const [names, values] = readFileSync(join(samples, `nvidia-smi/${name}-query-gpu.txt`), "utf8")
      .split("\n")
      .map((line) => line.split(", "));
    const row = Object.fromEntries(
      names.map((field, at) => [
        field.replace(/ \[.*/, "").replace(".current.sm", ".sm"),
        values[at].replace(/ \S+$/, ""),
      ]),
    );
    expect([...summarise(Array(60).fill(row)).gpus.values()]).toMatchObject([expected]);
  });
});
