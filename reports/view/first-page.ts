import { cached, distinct, without } from "../../ladder/collections.ts";
import { ladderOf, rulesOf } from "../../ladder/gates/catalogue.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Standing } from "../../ladder/judge/cells.ts";
import { type Check, isFinding, statusOf, worstCheck } from "../../ladder/judge/check.ts";
import { type Tally, tallyNodes, VERDICT_WORDS } from "../../ladder/judge/outlook.ts";
import { count, elapsed, withCommas } from "../../ladder/wording.ts";
import { editLines } from "../edits.ts";
import { findingLine, groupFindings, observedText } from "../finding-groups.ts";
import { gatesOff, notTested } from "../not-tested.ts";
import { type WorstByNode, worstOf } from "./checks.ts";
import { utc } from "./identity.ts";
import { capped, shortened } from "./marks.ts";

function meaning({ verdict, gates, plan, findings }: Acceptance, tally: Tally): string {
  const ordered = count(plan.nodes.length, "node");
  const stoppedAt = gates.find(({ status }) => status === "fail")?.gate.id;
  const waived = distinct(findings.flatMap(({ waiver, node }) => (waiver && node) || []));
  const inTheFabric = findings.filter(({ waiver, node }) => waiver && !node);
  const loosened = findings.filter(({ edits }) => edits?.length);
  const exceptions = [
    waived.length && `${count(waived.length, "node")} with a waived failure`,
    inTheFabric.length && `${count(inTheFabric.length, "waived failure")} of the fabric`,
    loosened.length && `${count(loosened.length, "failure")} removed by an edit of the inventory`,
    findings.some(({ edits }) => edits?.length === 0) && "corruption on GPUs that were neither replaced nor updated",
    tally.excluded.length && `${count(tally.excluded.length, "node")} excluded`,
    plan.skip.length && `${plan.skip.length} of its gates or checks skipped`,
  ];
  return {
    pass: `The cluster meets the criteria in this report, on ${plan.nodes.length === 1 ? "its one node" : `all ${ordered}`}.`,
    "pass-with-exceptions": `The cluster meets the criteria in this report, except for: ${exceptions.filter(Boolean).join(", ")}.`,
    incomplete:
      "Nothing that was measured failed, but not everything was measured and judged. The cluster is not accepted yet.",
    fail: `The cluster does not meet the criteria. ${tally.failed.length ? `${withCommas(tally.failed.length)} of ${ordered} failed` : "A fault that no one node explains was found"}, first at the ${stoppedAt} gate.`,
  }[verdict];
}

/** A gate's worst finding, or else the worst value of the check that stands for it. */
function worstAt({ plan }: Acceptance, { gate, findings }: Standing, worst: WorstByNode): Check | undefined {
  const headlines = distinct(
    Object.values(plan.specs).flatMap((spec) =>
      rulesOf(gate, spec, plan)
        .filter(({ headline }) => headline)
        .map(({ id }) => id),
    ),
  );
  const [group] = groupFindings(findings.filter((check) => statusOf(check) !== "warn"));
  return worstCheck(group?.members ?? headlines.flatMap((id) => worstOf(worst, gate.id, id)));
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

export function firstPage(acceptance: Acceptance, worst: WorstByNode): object {
  const { plan, record, verdict, gates, findings } = acceptance;
  const tally = tallyNodes(acceptance);
  const runs = record.attempts.filter(({ kind }) => kind === "run");
  const rungs = gates.map((standing, index) => {
    const check = worstAt(acceptance, standing, worst);
    const cells = [...standing.cells.values()];
    // Where all nodes measure the same, none is the worst.
    const differs =
      check && worstOf(worst, check.gate, check.check).some(({ observed }) => observed !== check.observed);
    const where = check && (isFinding(check) || differs) && !check.hosts?.[2] ? check.node : null;
    return {
      number: standing.gate.kind === "window" || !ladderOf(plan).includes(standing.gate) ? "+" : index + 1,
      id: standing.gate.id,
      title:
        standing.gate.kind === "soak" && plan.soak
          ? `${standing.gate.title}, ${plan.soak.duration}`
          : standing.gate.title,
      status: standing.status,
      passed: `${cells.filter(({ status }) => ["pass", "warn", "waived"].includes(status)).length} / ${cells.length}`,
      what: check && shortened(`${check.title}${where ? `, ${where}` : ""}`, 52),
      observed: check && shortened(observedText(check), 44),
      limit: check && shortened(check.limit.replace(/, as on (\d+) of \1$/, " on all"), 48),
    };
  });
  const faults = groupFindings(findings).filter(({ status }) => status === "fail" || status === "error");
  const edits = capped(
    editLines(acceptance).map((edit) => shortened(edit, 125)),
    3,
  );
  return {
    verdict,
    word: VERDICT_WORDS[verdict],
    meaning: meaning(acceptance, tally),
    platforms: shortened(distinct(Object.values(plan.specs).map(({ title }) => title)).join("; "), 120),
    period: runs[0] ? `${utc(runs[0].startedAt)} to ${utc(runs.at(-1)?.entries.at(-1)?.at ?? runs[0].startedAt)}` : "",
    underLoad: timeUnderLoad(acceptance),
    counts: Object.entries({
      ordered: plan.nodes,
      passed: tally.passed,
      failed: tally.failed,
      "with exceptions": tally.waived,
      excluded: tally.excluded,
      incomplete: tally.incomplete,
    }).map(([name, nodes]) => ({ name, number: withCommas(nodes.length) })),
    rungs,
    dense: rungs.length > 12 || (edits.rows.length > 0 && faults.length > 0),
    faults: capped(
      faults.map(({ heading, members }) =>
        shortened(
          members.length === 1 && members[0] ? `${members[0].title}: ${findingLine(members[0])}` : heading,
          125,
        ),
      ),
      3,
    ),
    edits,
    gatesOff: gatesOff(acceptance),
    notTested: capped(
      without(notTested(acceptance), [gatesOff(acceptance) ?? ""]).map((sentence) => shortened(sentence, 190)),
      (faults.length ? 5 : 7) - (gatesOff(acceptance) ? 1 : 0) - (edits.rows.length && 2),
    ),
  };
}
