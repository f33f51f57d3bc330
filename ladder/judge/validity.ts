// This file alone decides whether a stored result counts. Nothing else overrules it.

import { cached, distinct, sameMembers } from "../collections.ts";
import { ladderOf, recheck, recipeOf, rulesOf } from "../gates/catalogue.ts";
import { dependsOn, type Gate } from "../gates/gate.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { activeNode } from "../inventory/plan.ts";
import { CORRUPTION } from "../model/events.ts";
import type { Area } from "../model/kind.ts";
import type { Reading } from "../model/measurement.ts";
import { measuredId, type Rule } from "../model/rule.ts";
import { isFabricPart } from "../model/subject.ts";
import type { Setup, Target } from "../probes/target.ts";
import { some } from "../wording.ts";
import { type Change, describeChange } from "./changes.ts";
import { type Check, type Failure, isFault, isUnread, type Judged, stops } from "./check.ts";
import { uniqueParts } from "./difference.ts";
import { type History, NOW } from "./history.ts";
import { existedIn, gateOf, waived } from "./terms.ts";

/** Why a result does not count, or must be measured again. */
export interface Lapse {
  reason: string;
  /**
   * What the result still shows until it is measured again. `nothing`: the part or version that it measured is gone.
   * `failures`: a failure still counts, and a pass does not. `all`: everything, because `recheck` already shows the
   * reason as a finding.
   */
  shows: "nothing" | "failures" | "all";
}

export interface Circumstances {
  history: History;
  targets: Map<string, Target>;
  setups: Map<string, Setup>;
  now: Date;
  /** The attempt that is under way, whose windows are still to be closed. */
  running?: number;
}

/** Clocks of two machines differ a little. */
const CLOCK_SLACK_MS = 10 * 60_000;

const LEAST_SHOWN_FIRST: Lapse["shows"][] = ["nothing", "failures", "all"];

function gravest(lapses: (Lapse | undefined)[]): Lapse | undefined {
  return LEAST_SHOWN_FIRST.map((shows) => lapses.find((lapse) => lapse?.shows === shows)).find(Boolean);
}

function lapsed(reason: string | undefined | false, shows: Lapse["shows"] = "failures"): Lapse | undefined {
  return reason ? { reason, shows } : undefined;
}

export class Validity {
  private readonly ladder: Gate[];
  /** By gate and node: its latest failure that is not waived. */
  private readonly failed = new Map<Gate, Map<string, Failure | undefined>>();
  /** A unit's nodes share one table of recipes, so its hosts are gone through once and not once for each node. */
  private readonly throughOthers = new Map<Judged["recipes"], Lapse | undefined>();
  private readonly regrouped = new Map<unknown, Map<unknown, boolean>>();
  private readonly newChecks = new Map<string, string | undefined>();
  private arrivals?: Map<string, Change>;

  constructor(private readonly circumstances: Circumstances) {
    this.ladder = ladderOf(circumstances.history.terms.plan);
  }

  /** Undefined if the result counts. `members` are those of the node's unit now, for a gate that runs on units. */
  lapseOf(gate: Gate, node: string, result: Judged, members?: string[]): Lapse | undefined {
    if (gate.kind === "soak") return this.voidingSoak(gate, node, result) ?? this.unsettled(node, result.window);
    return gravest([
      this.onHost(gate, node, result),
      gate.kind === "group" ? this.onOtherHosts(gate, result) : undefined,
      lapsed(this.isRegrouped(result, members) && "the unit's nodes changed", "nothing"),
      lapsed(this.datedAhead(result) ?? this.aged(result) ?? this.outlivedItsCause(result)),
      lapsed(this.isAskedOtherwise(gate, result) && "the check's `load`, or the direction of its limit, changed"),
    ]);
  }

  /**
   * The result that the node's next soak continues. Finished segments are kept if a run could not load the node, or if
   * a slow or failed job blamed no node.
   */
  soakToResume(gate: Gate, node: string): Judged | undefined {
    const { history } = this.circumstances;
    const last = history
      .past(gate)
      .get(node)
      ?.findLast(({ result }) => result.window)?.result;
    const current = history.current(gate)(node);
    const result = !last || current?.window ? current : history.judged(gate, history.terms, last.seq)(node);
    if (!result?.window || this.voidingSoak(gate, node, result)) return undefined;
    const isItsOwn = ({ check }: Failure): boolean => stops(check) && (!!check.node || check.check === CORRUPTION);
    return result.failures.some(isItsOwn) ? undefined : result;
  }

  /**
   * A soak takes days, so fewer things void it than other results: age, another gate's failure and the network do not.
   */
  private voidingSoak(gate: Gate, host: string, result: Judged): Lapse | undefined {
    const earlier = (this.circumstances.history.past(gate).get(host) ?? []).map((judgement) => judgement.result);
    const runs = [result, ...earlier.filter(({ soak }) => soak && soak.begunIn === result.soak?.begunIn)];
    return gravest([
      this.changeSince(gate, host, result),
      lapsed(this.partMovedAway(gate, host)),
      lapsed(this.hasOtherRecipe(gate, host, result) && "the site's command changed"),
      lapsed(this.datedAhead(result)),
      ...runs.map(({ window }) => this.unclosed(host, window)),
    ]);
  }

  /** A run that was cut short never ends in a pass, even where earlier results cover it all. The next run settles that. */
  unfinishedRun(): string | undefined {
    const { history, running } = this.circumstances;
    const last = history.record.attempts.findLast(({ kind }) => kind === "run");
    const end = last?.entries.at(-1);
    const isFinished = !last || last.number === running || (end?.kind === "end" && !end.interrupted);
    return isFinished ? undefined : `attempt ${last.number} has not run to its end`;
  }

  private onHost(gate: Gate, host: string, result: Judged): Lapse | undefined {
    return gravest([
      this.changeSince(gate, host, result),
      lapsed(this.partMovedAway(gate, host)),
      lapsed(this.failureSince(gate, host, result)),
      lapsed(this.hasOtherRecipe(gate, host, result) && "the gate's program, arguments, environment or rails changed"),
      lapsed(this.checkAddedSince(gate, host, result.attempt)),
      this.asMeasured(gate, result).load && result.window
        ? this.windowAgainst(gate, host, result, result.window)
        : undefined,
      gate.kind === "group" ? this.networkAgainst(host, result) : undefined,
    ]);
  }

  /** A job's result rests on all of its hosts. */
  private onOtherHosts(gate: Gate, result: Judged): Lapse | undefined {
    return cached(this.throughOthers, result.recipes, () =>
      gravest(
        Object.keys(result.recipes).map((host) => {
          const lapse = this.circumstances.targets.has(host) ? this.onHost(gate, host, result) : undefined;
          return lapse && { ...lapse, reason: `it ran with ${host}, where ${lapse.reason}` };
        }),
      ),
    );
  }

  /** The gate as the inventory defined it when it measured. No later edit changes what a result rests on. */
  private asMeasured(gate: Gate, { attempt }: Judged): Gate {
    return (gate.ofTheSite && gateOf(this.circumstances.history.termsOf(attempt), gate.id)) || gate;
  }

  /**
   * A failure that was waived as the effect of another fault is measured again once that fault no longer explains it.
   */
  private outlivedItsCause({ failures, seq }: Judged): string | undefined {
    const covered = failures.flatMap(({ check }) => (check.waiver ? { ...check, waiver: undefined } : []));
    if (!covered.length) return undefined;
    const [then, now = []] = [seq, NOW].map((upTo) => waived(covered, this.circumstances.history.terms, upTo));
    const waiver = then?.find((check, at) => check.waiver && !now[at]?.waiver)?.waiver;
    return waiver && `it was waived with a failure of ${waiver.check}, which no longer explains it`;
  }

  private isAskedOtherwise(gate: Gate, result: Judged): boolean {
    const then = this.asMeasured(gate, result);
    return (!!gate.load && !then.load) || gate.keeps !== then.keeps;
  }

  private changeSince(gate: Gate, host: string, result: Judged): Lapse | undefined {
    const { seq } = result;
    const restsOn = (area: Area): boolean => dependsOn(gate, area) || dependsOn(this.asMeasured(gate, result), area);
    const { history } = this.circumstances;
    const { timeline, terms } = history;
    const isAtRest =
      gate.kind !== "window" && gate.kind !== "scan" && !(gate.kind === "reading" && gate.outlastsRestarts);
    const reaches = ({ what, area }: Change): Lapse["shows"] | false => {
      if (what === "restart") return isAtRest && !gate.load && "failures";
      if (what === "recabling") return isAtRest && restsOn(area) && "failures";
      return what !== "setting" && restsOn(area) && "nothing";
    };
    const { changes, last } = timeline.of(host);
    const isAtRecheck = (change: Change): boolean =>
      change.seq === last?.seq && !last.facts && !!history.current(recheck)(host)?.findings.some(isFault);
    return gravest(
      changes.map((change) => {
        const shows = change.seq > seq && reaches(change);
        return shows ? lapsed(describeChange(change, terms.mask), isAtRecheck(change) ? "all" : shows) : undefined;
      }),
    );
  }

  /** A part that has turned up in another node has left this one, even if this one was not read since. */
  private partMovedAway(gate: Gate, host: string): string | undefined {
    const { timeline } = this.circumstances.history;
    this.arrivals ??= new Map(
      timeline.nodes.flatMap((node) =>
        timeline.of(node).changes.flatMap((change) => (change.declared.unique ? [[change.after, change]] : [])),
      ),
    );
    const { known, last } = timeline.of(host);
    const moved = (this.arrivals.size ? uniqueParts(known) : [])
      .flatMap(({ value }) => this.arrivals?.get(String(value)) ?? [])
      .find(({ node, attempt, area }) => node !== host && attempt > (last?.attempt ?? 0) && dependsOn(gate, area));
    return moved && `its part ${moved.after} has since been read in ${moved.node}`;
  }

  /** After a failure at this gate or an earlier one, what was measured before it proves nothing. */
  private failureSince(gate: Gate, host: string, { seq }: Judged): string | undefined {
    const upToHere =
      gate.kind === "window" ? this.ladder.slice(0, -1) : this.ladder.slice(0, this.ladder.indexOf(gate) + 1);
    for (const earlier of upToHere) {
      const failure = this.lastFailure(earlier, host, gate);
      if (failure && failure.seq > seq) return `${earlier.id} failed since, on attempt ${failure.attempt}`;
    }
    return undefined;
  }

  /**
   * The node's latest failure at a gate. Each result is taken as it was last judged, so that a later waiver applies. A
   * fault of the fabric counts only if `against` runs jobs across it.
   */
  private lastFailure(gate: Gate, node: string, against: Gate): Failure | undefined {
    const withFabric = against.kind === "group";
    const { history } = this.circumstances;
    return cached(
      cached(this.failed, gate, () => new Map()),
      withFabric ? `${node} and its fabric` : node,
      () => {
        const all = [
          ...(history.past(gate).get(node) ?? []).map(({ result }) => result),
          history.current(gate)(node) ?? [],
        ].flat();
        const own = [...new Map(all.map((result) => [result.seq, result])).values()].flatMap(
          ({ failures }) => failures,
        );
        return own.findLast(
          ({ check }) => (check.node || (withFabric && isFabricPart(check.subject))) && isFault(check),
        );
      },
    );
  }

  private hasOtherRecipe(gate: Gate, host: string, { recipes }: Judged): boolean {
    const setup = this.circumstances.setups.get(host);
    return !!setup && gate.kind !== "window" && gate.kind !== "scan" && recipes[host] !== recipeOf(gate, setup);
  }

  /** A result needs only the checks of the release that measured it, until a later release has read its node. */
  private checkAddedSince(gate: Gate, host: string, measuredIn: number): string | undefined {
    const { history, targets } = this.circumstances;
    const [readIn = 0, target] = [history.timeline.of(host).readings.at(-1)?.attempt, targets.get(host)];
    const [then, now] = [history.record.attempts[measuredIn - 1], history.record.attempts[readIn - 1]];
    if (!target || !then || !now || readIn <= measuredIn || then.catalogue === now.catalogue) return undefined;
    return cached(this.newChecks, `${gate.id} ${measuredIn} ${readIn} ${activeNode(target.plan, host)?.group}`, () => {
      const isNew = ({ id, limit }: Rule): boolean => !!limit && existedIn(now, gate, id) && !existedIn(then, gate, id);
      const added = distinct(
        rulesOf(gate, target.spec, target.plan)
          .filter(isNew)
          .map(({ id }) => id),
      );
      return added.length ? `it was measured before ${some(added, 3)} existed` : undefined;
    });
  }

  /** A result under load counts only if its window closed clean, and no later one has failed. */
  private windowAgainst(gate: Gate, host: string, { seq }: Judged, number: number): Lapse | undefined {
    const { history } = this.circumstances;
    const { windows } = history.timeline.of(host);
    const failure = this.lastFailure(recheck, host, gate);
    if (failure && failure.seq >= seq) {
      const isInView = history
        .current(recheck)(host)
        ?.failures.some((one) => one.seq === failure.seq && isFault(one.check));
      const isUndone = windows.some((later) => later.load && later.opening.seq > failure.seq);
      return lapsed(`the recheck of attempt ${failure.attempt} failed`, isInView && !isUndone ? "all" : "failures");
    }
    const isClosed = !!history.window(number)(host);
    return (
      this.unclosed(host, number) ??
      gravest([lapsed(isClosed && this.checkAddedSince(recheck, host, number)), this.unsettled(host, number)])
    );
  }

  private unclosed(host: string, number: number | undefined): Lapse | undefined {
    const { history, running } = this.circumstances;
    const closed = number === undefined ? undefined : history.window(number)(host);
    const isOpen = number !== running && history.timeline.of(host).windows.some((window) => window.number === number);
    if (closed?.findings.some(isFault)) return lapsed(`the recheck of attempt ${number} failed`);
    return lapsed((closed ? closed.findings.some(stops) : isOpen) && `no recheck closed the load of attempt ${number}`);
  }

  private unsettled(host: string, number: number | undefined): Lapse | undefined {
    const { history } = this.circumstances;
    const closed = number === undefined ? undefined : history.window(number)(host);
    if (!closed) return undefined;
    const now = history.timeline.of(host).readings.at(-1);
    const isReadableNow = ({ rule }: Check): boolean =>
      !!now && now.seq > closed.seq && isWhollyRead(now, measuredId(rule));
    const unsettled = closed.findings.some((check) => isUnread(check) && (check.transient || isReadableNow(check)));
    return lapsed(unsettled && `the recheck of attempt ${number} could not judge all, and another load may`, "all");
  }

  /** A job across the network counts only if the gates that watch the network did so around it, and the switches are the same. */
  private networkAgainst(host: string, { attempt, seq }: Judged): Lapse | undefined {
    const { history, running } = this.circumstances;
    const { plan, exceptions } = history.terms;
    const isOn = (gate: "links" | "fabric"): boolean => !!plan[gate] && !exceptions.gateSkip(gate, host);
    if (isOn("links") && !history.termsOf(attempt).plan.links)
      return lapsed("it ran before `links` counted the rails' errors");
    const scans = isOn("fabric") ? history.scans.of(host) : [];
    const after = scans.filter(({ entry }) => entry.seq > seq);
    const before = scans.findLast(({ entry }) => entry.seq < seq && entry.attempt === attempt);
    const change = after.map(({ changes }) => changes.get(host)).find(Boolean);
    if (change) return lapsed(change, "nothing");
    if (before && !after.length)
      return lapsed(attempt !== running && `no scan of the fabric followed the load of attempt ${attempt}`);
    // Where the counters cannot be read at all, that is a finding, and no new load would settle it.
    const isCounted = !!before?.hasCounts && !!after[0]?.hasCounts;
    const canBeCounted = after.slice(before ? 1 : 0).some(({ hasCounts }) => hasCounts);
    return lapsed(!isCounted && canBeCounted && "the switches' counters were not read around its load");
  }

  /** A unit's result counts for exactly the nodes that are the unit now. */
  private isRegrouped({ unit }: Judged, members: string[] | undefined): boolean {
    if (!unit || !members) return false;
    return cached(
      cached(this.regrouped, unit, () => new Map()),
      members,
      () => !sameMembers(unit.subjects, members) && !sameMembers(unit.members, members),
    );
  }

  private datedAhead({ at, attempt }: Judged): string | undefined {
    const { history, now } = this.circumstances;
    const { attempts } = history.record;
    const time = Date.parse(at);
    const later = [now.getTime(), ...attempts.slice(attempt).map(({ startedAt }) => Date.parse(startedAt))];
    return later.some((moment) => time > moment + CLOCK_SLACK_MS)
      ? `it is dated ${at.slice(0, 10)}, in the future. Check the clock of the machine that measured it, and of this one`
      : undefined;
  }

  private aged({ at }: Judged): string | undefined {
    const { record, terms } = this.circumstances.history;
    const { maxAge } = terms.plan;
    const lastRun = Date.parse(record.attempts.findLast(({ kind }) => kind === "run")?.startedAt ?? "");
    return Date.parse(at) < lastRun - durationSeconds(maxAge) * 1000 ? `it is older than ${maxAge}` : undefined;
  }
}

function isWhollyRead({ measurements }: Reading, id: string): boolean {
  const own = measurements.filter((one) => one.id === id);
  return own.length > 0 && own.every(({ value, atMaximum }) => value !== null && !atMaximum);
}
