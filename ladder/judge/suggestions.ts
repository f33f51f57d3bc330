import { distinct, groupBy, median } from "../collections.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { TOOL_FAULT } from "../model/events.ts";
import { NCCL_TRANSPORT } from "../rules/nccl-network.ts";
import type { Acceptance } from "./acceptance.ts";
import { type Check, involvedIn, isUnread, stops } from "./check.ts";
import { lacksLimit } from "./findings.ts";

const SHARE_OF_THE_FLEET = 0.9;

/** A line for `thresholds` where like parts agree. Where they do not, any limit that they all meet would pass a fault. */
function suggestedLimit(id: string, checks: Check[]): string {
  const isSpeed = checks[0]?.rule.kind === "speed";
  // Only peer copies differ by design, with the path between the GPUs. One rail or job that is slower than another does not.
  const kinds = [...groupBy(checks, ({ like, subject }) => subject?.kind === "pair" && like).values()].map((same) => {
    const values = same.map(({ observed }) => observed).sort((a, b) => Number(a) - Number(b));
    const [worst, best] = [values[0], values.at(-1)];
    const agree = isSpeed ? Number(worst) >= Number(best) * SHARE_OF_THE_FLEET : distinct(values).length === 1;
    return { values, agree, range: `${worst} and ${values.findLast((value) => value !== worst)}` };
  });
  const split = kinds.find(({ agree }) => !agree);
  if (split) return `  # ${id}: none is suggested, since like parts measure ${split.range}. Find out why first.`;
  const typical = kinds.map(({ values }) => (typeof values[0] === "number" ? median(values.map(Number)) : values[0]));
  if (typeof typical[0] !== "number")
    return `  ${id}: ${JSON.stringify(typical.length > 1 ? distinct(typical) : typical[0])}`;
  const least = Math.min(...typical.map(Number));
  return isSpeed
    ? `  ${id}: ${Number((least * SHARE_OF_THE_FLEET).toPrecision(3))} # 90% of the fleet's median`
    : `  ${id}: ${least} # as the fleet has it`;
}

/** A skip would hide the fault for good. A tool's own fault counts even where no gate has judged it yet. */
function mayBeDueToAFault(check: Check, { gates, history }: Acceptance): boolean {
  const isFaulty = (node: string): boolean =>
    gates.some(({ cells }) => cells.get(node)?.findings.some(stops)) ||
    !!history.timeline.of(node).last?.measurements.some(({ id, mishap }) => id === TOOL_FAULT || mishap);
  return !!check.absent || involvedIn(check).some(isFaulty);
}

/** Inventory lines that would settle what is unjudged. They are for review: a floor from the fleet passes a fault that it shares. */
export function suggestedLines(acceptance: Acceptance): string[] {
  const { findings, gates, targets } = acceptance;
  const unjudged = findings.filter(({ outcome }) => outcome === "unjudged");
  const unlimited = gates.flatMap(({ findings: own, cells }) => {
    const ids = new Set(own.filter(lacksLimit).map(({ check }) => check));
    // A finding holds only the worst of a node's parts.
    const checks = [...(ids.size ? cells.values() : [])]
      .filter((cell) => cell.findings.some(({ check }) => ids.has(check)))
      .flatMap(
        ({ result }) => result?.checks().filter(({ check, observed }) => ids.has(check) && observed !== null) ?? [],
      );
    return [...groupBy(checks, ({ check }) => check)].map(([id, same]) => suggestedLimit(id, same));
  });
  const virtual = unjudged.some(({ rule, node }) => rule.bareMetal && targets.get(node ?? "")?.facts.hypervisor);
  const plugins = distinct(unjudged.flatMap(({ check, observed }) => (check === NCCL_TRANSPORT && observed) || []));
  return [
    ...(virtual ? ["virtual: true"] : []),
    ...(unlimited.length ? ["thresholds:", ...unlimited] : []),
    ...(plugins.length ? ["nccl:", `  rdmaPlugins: ${JSON.stringify(plugins)} # only if they are RDMA`] : []),
    ...skipLines(
      unjudged.filter(
        (check) =>
          isUnread(check) &&
          !check.transient &&
          !(virtual && check.rule.bareMetal) &&
          !mayBeDueToAFault(check, acceptance),
      ),
    ),
  ];
}

function skipLines(unread: Check[]): string[] {
  const lines = [...groupBy(unread, ({ check }) => check)].map(([id, same]) => {
    return `  - { check: ${id}, nodes: "${toHostlist(distinct(same.flatMap(involvedIn)))}", reason: "cannot be read here" }`;
  });
  return lines.length ? ["skip:", ...lines] : [];
}
