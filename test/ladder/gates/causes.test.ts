import { describe, expect, test } from "vitest";
import { ladderOf, rulesOf } from "../../../ladder/gates/catalogue.ts";
import { shippedProfiles } from "../../../ladder/inventory/profiles/profiles.ts";
import { DEFAULT_POLICY, plainSpec } from "../../../ladder/inventory/specs.ts";
import { judgeSaved } from "../../../ladder/judge/saved/judge-saved.ts";
import { site } from "../../support/cli.ts";

describe.each(shippedProfiles())("%s", (profile) => {
  const spec = plainSpec(profile);

  test("no remedy names a part that the platform lacks", () => {
    const rules = ladderOf({ siteChecks: [] }).flatMap((gate) => rulesOf(gate, spec, DEFAULT_POLICY));
    const untrue = rules.filter(({ limit, remedy, absentParts }) => limit && absentParts.test(remedy));
    expect(untrue.map(({ id, remedy }) => `${id}: ${remedy}`)).toEqual([]);
  });

  test("each limit has a source that can be opened, or the reasoning that gives it", () => {
    const vague = Object.entries(spec.limits).filter(([, one]) => one && !/https:\/\/|^follows from /.test(one.source));
    expect(vague).toEqual([]);
  });
});

test.each([
  ["hgx-h100", "Cuda failure 'system not yet initialized'", /fabric manager/, /tray/],
  ["gb200-nvl72", "Cuda failure 'system not yet initialized'", /switch trays/, /fabric manager/],
  ["l40s-pcie", "Cuda failure 'system not yet initialized'", /kernel log/, /fabric|tray/],
  ["gb200-nvl72", "Got completion with error 4, opcode 0, len 0, vendor err 81", /GPU memory/, /ACS/],
  ["hgx-h100", "Call to ibv_reg_mr failed with error Bad address", /peermem/, /ulimit/],
  ["hgx-h100", "Cuda failure 2 'out of memory'", /Another process/, /Reset/],
])("on %s, the advice for `%s` fits", (profile, warning, says, never) => {
  const log = `gpu01:1:1 [0] transport/net.cc:1 NCCL WARN ${warning}\n`;
  const [{ remedy }] = judgeSaved("nccl", log, plainSpec(profile)).findings;
  expect(remedy).toMatch(says);
  expect(remedy).not.toMatch(never);
});

const SECOND_WARNING = 'echo "$host:1:1 [0] init.cc:1 NCCL WARN and so is the gadget"';

test.concurrent.for([
  ["NET/Acme : the widget is upside down", SECOND_WARNING, "warn", /widget.*gadget/],
  ["NET/Acme : the widget is upside down", `${SECOND_WARNING}; exit 3`, "fail", /widget.*gadget/],
  ["NET/IB : mlx5_4:1 Got async error event: port error", "exit 3", "fail", /port error/],
  ["Multiple Ranks are using the same GPU/Partition", "exit 3", "error", /same GPU/],
  ["NET/Acme : the widget is upside down", "exit 3", "fail", /widget is upside down/],
  ["NET/Acme : the widget is upside down", "", "warn", /widget is upside down/],
])("NCCL's warning %s, before `%s`, is quoted", async ([line, then, outcome, quoted]) => {
  const { run, patch } = await site({ size: 1 });
  patch("node01", "nccl", (text) => `${text}\necho "$host:1:1 [0] transport/net_ib.cc:100 NCCL WARN ${line}"; ${then}`);
  expect((await run("--gate", "nccl-1node")).json.findings).toMatchObject([
    { outcome, observed: expect.stringMatching(quoted) },
  ]);
});

test.concurrent.for([
  ["nvidia-smi", "topo", (text) => text.replace("Link 3: 26.562 GB/s", "Link 3: <inactive>"), /Link 3 is inactive/],
  ["ibstat", "ibstat", "exec yes flood", /ibstat.*(limit on output|printed)/],
  [
    "nvidia-smi",
    "topo",
    (text) => `[ "$2" = -m ] && { echo Failed to run topology matrix; exit 255; }\n${text}`,
    /Failed to run topology matrix/,
  ],
  ["smpquery", "ibstat", 'echo "smpquery: iberror: failed: smp query node info failed"; exit 255', /node info failed/],
  [
    "../nccl",
    "nccl-1node",
    "echo 'Invalid number of GPUs: 8 requested but only 7 were found.'; echo 'Please check.'; exit 5",
    /only 7 were found/,
  ],
])("a finding about %s at %s gives the cause", async ([tool, gate, change, cause]) => {
  const { run, patch } = await site({ size: 1 });
  patch("node01", `tools/${tool}`, change);
  const { findings } = (await run("--gate", gate)).json;
  expect(findings.map(({ part, observed, remedy }) => `${part}: ${observed} ${remedy}`).join("\n")).toMatch(cause);
});

test.concurrent("a value with no limit carries no advice on repair", async () => {
  const { findings } = (await (await site({ size: 1, profile: "l40s-pcie" })).run()).json;
  expect(findings.length).toBeGreaterThan(0);
  for (const { remedy } of findings) expect(remedy).not.toMatch(/reseat|replace|reset|ACS/i);
});
