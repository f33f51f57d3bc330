import { durationSeconds } from "../inventory/duration.ts";
import { gpuCount, type Policy, type Spec } from "../inventory/plan.ts";
import { commandLine, singleNodeTest } from "../jobs/nccl/tests.ts";
import { loopedTests } from "../jobs/soak/all-reduce.ts";
import { SOAK } from "../jobs/soak/checks.ts";
import { loadOn, loadTools } from "../jobs/soak/loads.ts";
import { BUSY_PERCENT, LONGEST_GAP_SECONDS } from "../jobs/soak/telemetry.ts";
import { NO_EVENT } from "../model/measurement.ts";
import { atLeast, atMost, type Limit, oneOf } from "../model/rule.ts";
import { AS_MOST_NODES } from "../rules/bill-of-materials.ts";
import type { GateRule } from "../rules/gate-rule.ts";
import { gemmRule } from "../rules/gemm.ts";
import { floor } from "../rules/ordered.ts";
import type { SoakGate } from "./gate.ts";
import { nccl1node } from "./nccl-1node.ts";
import { nccl2node } from "./nccl-2node.ts";
import { ncclUnit } from "./nccl-unit.ts";

const WARM_C = 85;
const MOST_C_ABOVE = 10;

const notHot: Limit = {
  text: `below ${WARM_C} °C, and within ${MOST_C_ABOVE} °C of the same GPU of like nodes`,
  origin: "VESSL's health checks warn at 85 °C; no spread is published",
  sense: "max",
  judge(measurement, peers) {
    const [value, usual] = [Number(measurement.value), peers.median(measurement)];
    if (usual !== null && value > usual + MOST_C_ABOVE)
      return { met: false, text: `within ${MOST_C_ABOVE} °C of the same GPU of like nodes, ${usual} °C` };
    return { met: value < WARM_C, text: `below ${WARM_C} °C` };
  },
};

/** Each job keeps the floor that it has at its own gate. Where that has none, only a fall is judged. */
function busbwLimit(spec: Spec, policy: Policy): Limit {
  const rules = [nccl1node, nccl2node, ncclUnit].flatMap((gate) => gate.rules(spec, policy));
  return {
    text: "the same job's floor at its own gate",
    origin: "nccl-unit, or for a node alone nccl-1node",
    sense: "min",
    judge(measurement, peers, node) {
      const limit = rules.find(({ id }) => id === measurement.due)?.limit;
      if (!limit || limit.unknown) return true;
      const ruling = limit.judge(measurement, peers, node);
      return typeof ruling === "boolean" ? { met: ruling, text: limit.text, origin: limit.origin } : ruling;
    },
  };
}

const SLOW_JOB =
  "Look for what the network's counters and the nodes' clocks showed at that time. The next run goes on with the soak.";
const RESEAT = "The link slowed down under load. Reseat the GPU's board and its riser or cables.";

export const soak: SoakGate = {
  kind: "soak",
  id: "soak",
  title: "Burn-in",
  load: true,
  dependsOn: ["gpu", "host"],
  tools: (spec, plan) =>
    [plan.soak ? loadTools(plan.soak) : [], ["nvidia-smi" as const], ...(nccl1node.tools?.(spec, plan) ?? [])].filter(
      (choices) => choices.length,
    ),
  recipe: ({ plan }) => plan.soak?.command,
  scope: (_, { soak: { duration = "1s", load, command } = {} }) => [
    ["seconds", durationSeconds(duration)],
    `load ${load} ${command}`,
  ],
  method: (node) => [
    loadOn(node).method,
    ...[...loopedTests(node.spec, node.plan, node.plan.nodes.length), singleNodeTest(node.spec)]
      .slice(0, node.spec.traits.multiNodeNvlink ? 2 : 1)
      .map((test) => `in a loop: ${commandLine({ ...test, turns: 1 }, node.plan)}`),
  ],

  rules(spec, policy) {
    const { duration = "1s", command } = policy.soak ?? {};
    const parts = gpuCount(spec);
    const underLoad = (rule: Pick<GateRule, "limit" | "unit">, id: string, title: string): GateRule => ({
      ...rule,
      ...{ id, title, parts, side: true, remedy: RESEAT },
    });
    return [
      {
        id: SOAK.time,
        title: "Time under load",
        unit: "s",
        limit: { ...atLeast(durationSeconds(duration), "s", "`soak` in the inventory, or --soak"), text: duration },
        severity: "error",
        remedy: "Run again. The soak goes on where it stopped.",
      },
      { ...gemmRule(spec, command ? 0 : parts), title: "GEMM speed in the worst segment", headline: true },
      {
        id: SOAK.exit,
        title: "Exit code of the site's load",
        limit: command ? atMost(0, undefined, "`soak.command` in the inventory") : null,
        remedy: "Read the command's output in the evidence.",
      },
      {
        id: SOAK.slowdown,
        title: "Slowdown under load",
        kind: "event",
        parts,
        side: true,
        limit: oneOf([NO_EVENT], "nvidia-smi manual; power capping is normal"),
        remedy:
          "For heat, check airflow or coolant flow and the heat sink's contact. Otherwise check the power supplies.",
      },
      underLoad(floor(spec, "gpu.pcie-gen"), SOAK.pcieGen, "PCIe generation under load"),
      underLoad(floor(spec, "gpu.pcie-width", "lanes"), SOAK.pcieWidth, "PCIe width under load"),
      {
        id: SOAK.temperature,
        title: "GPU temperature under load",
        unit: "°C",
        parts: 0,
        limit: notHot,
        severity: "warn",
        remedy: "Check this node's fans or coolant flow, and the heat sink's contact.",
      },
      {
        id: SOAK.busbw,
        kind: "speed",
        title: "Busbw in the worst window",
        unit: "GB/s",
        parts: parts > 1 ? 1 : 0,
        limit: busbwLimit(spec, policy),
        mayBeLeftOut: true,
        remedy: SLOW_JOB,
      },
      {
        id: SOAK.fall,
        kind: "event",
        title: "Fall of all-reduce in its worst window",
        unit: "%",
        parts: 0,
        mayBeLeftOut: true,
        limit: atMost(10, "%", "the tolerance that like jobs have at nccl-unit"),
        remedy: SLOW_JOB,
      },
      {
        id: SOAK.landed,
        title: "Share of a burn in which a GPU was busy",
        unit: "%",
        limit: atLeast(BUSY_PERCENT, "%", "glimmer-burnin's rule for a load that has landed"),
        severity: "error",
        remedy: "The load did not land on this GPU, whatever its tool printed. Read its output, and run again.",
      },
      {
        id: SOAK.gap,
        title: "Gap in the samples",
        unit: "s",
        limit: atMost(LONGEST_GAP_SECONDS, "s", "a slowdown could hide in a longer one"),
        severity: "error",
        remedy: "nvidia-smi stalled, which usually means a stuck driver or GPU. Read the kernel log.",
      },
      {
        id: SOAK.load,
        title: "Program that gave the load",
        limit: AS_MOST_NODES,
        severity: "unjudged",
        remedy: "The speeds of two programs cannot be compared. Install the same on all nodes, or set `soak.load`.",
      },
      {
        id: SOAK.lost,
        title: "Segments that were lost and repeated",
        parts: 0,
        limit: atMost(0, undefined, "the record"),
        severity: "warn",
        remedy: "That time is not counted.",
      },
    ];
  },
};
