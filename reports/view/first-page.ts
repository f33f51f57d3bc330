// The page that is signed. Its readers have not seen the tool, so it names checks and gates by their titles.

import { cached, distinct, groupBy } from "../../ladder/collections.ts";
import { rulesOfAllGroups } from "../../ladder/gates/catalogue.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import { gpuCount, specOf } from "../../ladder/inventory/plan.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { causesOf } from "../../ladder/judge/causes.ts";
import type { Standing } from "../../ladder/judge/cells.ts";
import { type Check, isFinding, statusOf, worstCheck } from "../../ladder/judge/check.ts";
import { comparisonOf } from "../../ladder/judge/compare.ts";
import { hasPassedSoFar, healthySoFar, type Tally, tallyNodes, VERDICT_WORDS } from "../../ladder/judge/outlook.ts";
import type { Status } from "../../ladder/model/outcome.ts";
import { count, elapsed, shortened, utcMinute, withCommas } from "../../ladder/wording.ts";
import { editsOf } from "../edits.ts";
import { groupFindings, observedText } from "../finding-groups.ts";
import { repairsOf } from "../history.ts";
import { notTested } from "../not-tested.ts";
import { type Item, worklistOf } from "../work/worklist.ts";
import { capped } from "./capped.ts";
import { worstOf } from "./checks.ts";
import { exceptionsOf } from "./exceptions.ts";
import { MARKS } from "./marks.ts";

/** No page holds more of one list. */
const MOST_ROWS = 70;

const PLAIN_WORDS: Partial<Record<Status, string>> = {
  unjudged: "No verdict",
  error: "Not measured",
  stale: "Out of date",
  blocked: "Not reached",
};

/** Puts each check's title in place of its id. */
function wordingFor({ plan, gates, findings }: Acceptance): (text: string) => string {
  const rules = gates.flatMap(({ gate }) => rulesOfAllGroups(gate, plan));
  const titles = new Map(
    [...rules, ...findings.map(({ rule }) => rule)].toReversed().map(({ id, title }) => [id, title]),
  );
  return (text) =>
    text.replaceAll("`", "").replace(/(?<![\w./-])[a-z][\w-]*(\.[\w-]+)+/g, (id) => titles.get(id) ?? id);
}

function meaning({ verdict, plan }: Acceptance, tally: Tally, exceptions: number): string {
  const ordered = count(plan.nodes.length, "node");
  return {
    pass: `The cluster meets the criteria in this report, on ${plan.nodes.length === 1 ? "its one node" : `all ${ordered}`}.`,
    "pass-with-exceptions": `The cluster meets the criteria in this report, apart from ${exceptions === 1 ? "the exception" : `the ${withCommas(exceptions)} exceptions`} below.`,
    incomplete: `Nothing that was measured failed${exceptions ? " beyond the exceptions below" : ""}, but not everything was measured and judged. The cluster is not accepted yet.`,
    fail: `The cluster does not meet the criteria. ${tally.failed.length ? `${withCommas(tally.failed.length)} of ${ordered} failed` : "A fault that no one node explains was found"}.`,
  }[verdict];
}

/** A gate's worst finding, or else the worst value of the check that stands for it. */
function worstAt(acceptance: Acceptance, { gate }: Standing): Check | undefined {
  const { plan } = acceptance;
  const headlines = distinct(rulesOfAllGroups(gate, plan).flatMap(({ id, headline }) => (headline ? id : [])));
  const [group] = groupFindings(
    causesOf(acceptance).filter((cause) => cause.gate === gate.id && statusOf(cause) !== "warn"),
  );
  return worstCheck(group?.members ?? headlines.flatMap((id) => worstOf(acceptance, gate.id, id)));
}

/** How long benchmarks ran on each node, in the attempts whose results count. */
function timeUnderLoad({ gates, history }: Acceptance): string {
  const byNode = new Map<string, { ms: number }>();
  for (const { gate, cells } of gates.filter((standing) => standing.gate.load)) {
    for (const entry of history.entries(gate)) {
      const nodes = entry.kind === "launch" ? entry.hosts : entry.kind === "result" ? [entry.node] : [];
      for (const node of nodes.filter(
        (one) => cells.get(one)?.result?.attempt === entry.attempt && cells.get(one)?.status !== "stale",
      )) {
        cached(byNode, node, () => ({ ms: 0 })).ms += "ms" in entry ? entry.ms : 0;
      }
    }
  }
  const times = [...byNode.values()].map(({ ms }) => ms).sort((a, b) => a - b);
  if (!times.at(-1)) return "None";
  return `${distinct([times[0], times.at(-1)].map((ms) => elapsed(ms ?? 0))).join(" to ")} per node`;
}

function gateRow(standing: Standing, acceptance: Acceptance, plain: (text: string) => string): object {
  const { gate } = standing;
  const check = worstAt(acceptance, standing);
  const cells = [...standing.cells.values()];
  // Where all nodes measure the same, none is the worst.
  const differs =
    check && worstOf(acceptance, check.gate, check.check).some(({ observed }) => observed !== check.observed);
  const where = check && (isFinding(check) || differs) && !check.hosts?.[2] ? check.node : null;
  const isSoFar = hasPassedSoFar(standing);
  const status = isSoFar && cells.some((cell) => cell.status === "waived") ? "waived" : standing.status;
  const passed = cells.filter((cell) => cell.status === "pass" || cell.status === "warn").length;
  return {
    number: acceptance.gates.indexOf(standing) + 1,
    title:
      gate.kind === "soak" && acceptance.plan.soak ? `${gate.title}, ${acceptance.plan.soak.duration}` : gate.title,
    status,
    word: isSoFar
      ? `${status === "waived" ? "Exception" : "Passed"} so far`
      : (PLAIN_WORDS[status] ?? MARKS[status].word),
    passed: `${withCommas(passed)} of ${withCommas(cells.length)}`,
    what: check && shortened(`${check.title}${where ? `, ${where}` : ""}`, 48),
    observed: check && shortened(plain(observedText(check)), 32),
    limit: check && shortened(plain(check.limit.replace(/, as (on|in) .*/, "")), 30),
  };
}

function countsOf(acceptance: Acceptance, tally: Tally, items: Item[]): object[] {
  const { plan, targets } = acceptance;
  const accepted = new Set([...tally.passed, ...tally.waived]);
  const gpus = plan.nodes.map((node) => {
    const ordered = gpuCount(specOf(plan, node));
    // A node may be accepted with a GPU fewer.
    const fitted = Math.min(ordered, targets.get(node.name)?.facts.gpus.length ?? 0);
    return { ordered, accepted: accepted.has(node.name) ? fitted : 0 };
  });
  const total = (kind: "ordered" | "accepted"): number => gpus.reduce((sum, own) => sum + own[kind], 0);
  const done = repairsOf(acceptance).flatMap(({ node, gate, mendedIn, isBlamed }) =>
    mendedIn ? `${gate} ${isBlamed && node}` : [],
  );
  return Object.entries({
    "nodes ordered": plan.nodes.length,
    "nodes accepted": accepted.size,
    "GPUs ordered": total("ordered"),
    "GPUs accepted": total("accepted"),
    "repairs open": items.length,
    "repairs made": distinct(done).length,
  }).map(([name, number]) => ({ name: number === 1 ? name.replace("s ", " ") : name, number: withCommas(number) }));
}

function namesOf(acceptance: Acceptance, tally: Tally): object[] {
  const healthy = new Set(healthySoFar(acceptance, tally));
  return Object.entries({
    Failed: tally.failed,
    "No verdict": tally.incomplete.filter((node) => !healthy.has(node)),
    "Healthy so far": [...healthy],
  }).flatMap(([name, nodes]) =>
    nodes.length
      ? { name, size: withCommas(nodes.length), nodes: shortened(toHostlist(nodes), name === "Failed" ? 1500 : 240) }
      : [],
  );
}

/** Nodes with the same fault and the same repair share a line. */
function repairLines(items: Item[]): string[] {
  return [...groupBy(items, ({ node, title, action }) => `${!node} ${title} ${action}`).values()].map((same) => {
    const [{ check, title, found, action }] = same as [Item];
    const nodes = toHostlist(same.flatMap(({ node }) => node ?? []));
    const first = found[0]?.replace(/, as on .*/, "");
    // A tool's own complaint has a title that says nothing of it.
    const example = check.startsWith("tool.") ? `, such as ${first}` : "";
    const seen =
      same.length > 1 ? ` (${count(same.length, "repair")})${example}` : found.length > 1 ? "" : `, ${first}`;
    return `${nodes ? `${shortened(nodes, 160)}: ` : ""}${shortened(`${title}${seen}`, 170)}. ${shortened(action, 110)}.`.replaceAll(
      "….",
      "…",
    );
  });
}

/** `3, 5 to 7 and 9`: gates by their numbers in the table. */
function byNumber(ids: string[], { gates }: Acceptance): string {
  const runs: number[][] = [];
  for (const [index, { gate }] of gates.entries()) {
    if (!ids.includes(gate.id)) continue;
    if (runs.at(-1)?.at(-1) === index) runs.at(-1)?.push(index + 1);
    else runs.push([index + 1]);
  }
  const spans = runs.flatMap((run) => (run.length > 2 ? `${run[0]} to ${run.at(-1)}` : run.map(String)));
  return `${ids.length > 1 ? "gates" : "gate"} ${new Intl.ListFormat("en-GB").format(spans)}`;
}

export function firstPage(acceptance: Acceptance): object {
  const { plan, record, verdict, gates } = acceptance;
  const plain = wordingFor(acceptance);
  const list = (lines: string[], longest: number): object =>
    capped(
      lines.map((line) => shortened(plain(line), longest)),
      MOST_ROWS,
    );
  const tally = tallyNodes(acceptance);
  const runs = record.attempts.filter(({ kind }) => kind === "run");
  const items = worklistOf(acceptance);
  const exceptions = exceptionsOf(acceptance).map(({ what, reason, ...rest }) => ({
    ...rest,
    what: shortened(plain(what), 800),
    reason: plain(reason),
  }));
  const cohorts = comparisonOf(acceptance)?.cohorts ?? [];
  const regressed = cohorts.filter(({ speeds }) => speeds.some(({ regressedNodes }) => regressedNodes.length));
  return {
    verdict,
    word: VERDICT_WORDS[verdict],
    meaning: meaning(acceptance, tally, exceptions.length),
    platforms: shortened(distinct(Object.values(plan.specs).map(({ title }) => title)).join("; "), 120),
    period: runs[0]
      ? `${utcMinute(runs[0].startedAt)} to ${utcMinute(runs.at(-1)?.entries.at(-1)?.at ?? runs[0].startedAt)}`
      : "",
    underLoad: timeUnderLoad(acceptance),
    counts: countsOf(acceptance, tally, items),
    names: namesOf(acceptance, tally),
    exceptions: capped(exceptions, MOST_ROWS),
    regressions: list(
      regressed.map(({ summary }) => summary),
      420,
    ),
    repairs: list(repairLines(items), 400),
    edits: list(editsOf(acceptance).others, 160),
    notTested: list(
      notTested(acceptance, (ids) => byNumber(ids, acceptance)),
      300,
    ),
    gateRows: gates.map((standing) => gateRow(standing, acceptance, plain)),
  };
}
