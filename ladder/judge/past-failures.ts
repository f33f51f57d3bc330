import { cached, groupBy, withFreshKeys } from "../collections.ts";
import type { Gate } from "../gates/gate.ts";
import { activeNode } from "../inventory/plan.ts";
import { CORRUPTION } from "../model/events.ts";
import { type Check, type Failure, isComplete, isNarrowerThan, isSameTopic, type Judged, topicOf } from "./check.ts";
import { isExplained, unexplained, untried } from "./explanations.ts";
import type { History, Judgement } from "./history.ts";
import { failuresOnlyUnder, isMistypedRail, loosened, type Shown } from "./loosening.ts";
import type { Parts } from "./parts.ts";
import { stillTries } from "./scope.ts";
import { type Terms, termsKey } from "./terms.ts";

/** A failure in the record, with the node's name and the terms of that time. */
interface Past extends Failure {
  name: string;
  terms: Terms;
  /** Each time that the same check failed on the same thing, this one included. */
  occasions: Failure[];
}

function isMet({ outcome }: Check): boolean {
  return outcome === "pass" || outcome === "warn";
}

/** Whether the tool passed over the test that a check failed in. */
function leavesOut(result: Judged, { rule, like }: Check): boolean {
  return (
    !!rule.mayBeLeftOut && !result.checks().some((one) => one.check === rule.id && one.like === like && isMet(one))
  );
}

/** What became of the failures that a gate's current results no longer show: repaired, unexplained, or edited away. */
export class PastFailures {
  private readonly past: Map<string, Judgement[]>;
  /** Each inventory but today's under which the gate was judged, newest first. */
  private readonly otherTerms: Terms[];
  private readonly hasFormerNames: boolean;
  /** A failure that blames no node is one finding, in the cells of all its hosts. */
  private readonly shared = new Map<string, Check>();

  constructor(
    private readonly gate: Gate,
    private readonly history: History,
    private readonly parts: Parts,
  ) {
    this.past = history.past(gate);
    const all = [...this.past.values()].flat().sort((a, b) => b.attempt - a.attempt || b.upTo - a.upTo);
    this.otherTerms = withFreshKeys([history.terms, ...all.map(({ terms }) => terms)], (terms) => [
      termsKey(terms),
    ]).slice(1);
    this.hasFormerNames = [...this.past.keys()].some((name) => !activeNode(history.terms.plan, name));
  }

  /**
   * `shown` is the node's result if it counts. `isLeftOut` says that the gate no longer applies to the node, so no
   * result will come.
   */
  findingsOn(node: string, shown: Shown | undefined, isLeftOut: boolean): Check[] {
    const current = shown?.current;
    if (!isLeftOut && !(current && isComplete(current))) return [];
    const { gate, history } = this;
    const names = [node, ...(this.hasFormerNames ? this.parts.formerNames(node) : [])];
    const isOpen = ({ check }: Failure): boolean =>
      check.check !== CORRUPTION && !history.terms.exceptions.skipsCheck(gate.id, check.check, [node]);
    const own = names.flatMap((name) => this.past.get(name) ?? []);
    const edited = (shown ? failuresOnlyUnder(this.otherTerms, node, shown, own, history) : []).filter(({ failure }) =>
      isOpen(failure),
    );
    const inView = [...(current?.failures ?? []), ...edited.map(({ failure }) => failure)];
    const vanished = this.failuresOf(names).filter(
      (failure) => isOpen(failure) && !inView.some(({ check }) => isSameTopic(check, failure.check)),
    );
    const findings = [
      ...edited.map(({ failure, terms }) => loosened(failure.check, node, terms, history, false)),
      ...vanished.flatMap((failure) => this.accountFor(failure, names, current) ?? []),
    ];
    // One finding for each check and node, since one note explains all its parts, and one edit need be shown only once.
    return withFreshKeys(findings, ({ check, node: blamed, hosts }) => [`${check} ${blamed ?? hosts}`]).map(
      (finding) =>
        finding.node
          ? finding
          : cached(this.shared, `${finding.check} ${finding.observed} ${finding.part}`, () => finding),
    );
  }

  /** The latest failure of each check on each part, newest first. */
  private failuresOf(names: string[]): Past[] {
    const all = names.flatMap((name) =>
      (this.past.get(name) ?? []).flatMap(({ result, terms }) =>
        result.failures.map((failure) => ({ ...failure, name, terms })),
      ),
    );
    const byMatter = groupBy(
      all.reverse().sort((a, b) => b.seq - a.seq),
      ({ check }) => `${check.check} ${topicOf(check) || (check.node ? "" : check.hosts)}`,
    );
    return [...byMatter.values()].flatMap((occasions) => occasions.slice(0, 1).map((last) => ({ ...last, occasions })));
  }

  private accountFor(failure: Past, names: string[], current: Judged | undefined): Check | undefined {
    const { gate, history, parts } = this;
    const [node] = names as [string];
    // It may have been judged under a later inventory than the one that had it measured.
    const askedBy = [history.termsOf(failure.window ?? failure.attempt), failure.terms];
    const droppedIn = (later: Terms): Terms | undefined =>
      askedBy.find((earlier) => !stillTries(failure, gate.id, [failure.name, node], earlier, later, history));
    const later = [...(this.past.get(node) ?? []), ...(current ? [{ result: current, upTo: undefined }] : [])].filter(
      ({ result }) => result.seq >= failure.seq && isComplete(result),
    );
    const hosts = failure.check.hosts?.filter((host) => activeNode(history.terms.plan, host)) ?? [];
    let last: Failure = failure;
    let passes: Judged[] = [];
    let wasLeftOut = false;
    for (const { result, upTo } of later) {
      if (droppedIn(history.termsOf(result.attempt))) continue;
      // Judge the later result by the limits of the failure, so that editing them cannot help. A node that was added
      // later may be in a group that those limits lack.
      const again = history.judged(gate, history.forToday(failure.terms), upTo)(node) ?? result;
      const recurrence = again.failures.find(({ check }) => isSameTopic(check, failure.check));
      wasLeftOut = !recurrence && (leavesOut(again, failure.check) || (!!again.soak && isNarrowerThan(again, hosts)));
      if (wasLeftOut) continue;
      [last, passes] = recurrence ? [recurrence, []] : [last, [...passes, result]];
    }
    const [first] = passes;
    if (first)
      return isExplained(last, failure.occasions, gate, names, passes, history, parts)
        ? undefined
        : unexplained(last, node, first.attempt, history);
    const earlier = droppedIn(history.terms) ?? (current && droppedIn(history.termsOf(current.attempt)));
    if (!earlier) return wasLeftOut ? untried(last, node, history) : undefined;
    if (isMistypedRail(failure, node, earlier, history)) return undefined;
    return loosened(failure.check, node, earlier, history, true);
  }
}
