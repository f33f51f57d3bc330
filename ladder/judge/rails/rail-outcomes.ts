// What a rail search says of each node: a port that is to blame, a leaf that is, or the jobs that prove its rails.

import { cached, distinct, groupBy, withFreshKeys } from "../../collections.ts";
import { UPLINK_RATE } from "../../gates/rdma.ts";
import { toHostlist } from "../../inventory/hostlist.ts";
import { loadsAsHard } from "../../jobs/rail-search.ts";
import { TOOL_FAULT } from "../../model/events.ts";
import type { Measurement } from "../../model/measurement.ts";
import type { Subject } from "../../model/subject.ts";
import { type Check, stops } from "../check.ts";
import type { JudgedLaunch, SetOutcome } from "../launches.ts";
import { type Terms, waived } from "../terms.ts";
import { type Crossing, type RailReplay, railOf } from "./rail-replay.ts";

const WHOLE_LEAF =
  "Every port of it that was tried fails, so no node is to blame. Check the switch: its firmware, its temperature and its ports' settings.";
const ALONE =
  "No other node was on its leaf to try it with, so it may also be the leaf, or the way from there to its partners.";
const NO_PARTNER = "It is one of these nodes, or what they share: no known-good partner was there to tell.";
const COMES_AND_GOES = "Both pass with other partners, so check the path between them. The fault may also come and go.";
const INTO_THE_GPU = "Check ACS, the IOMMU and the PCIe path between this adapter and its GPU.";

/** A fast crossing clears its leaves of a slow one only if the slow one carried less than this share of its rate. */
const CLEARLY = 0.95;

function switchOf(port: Measurement | undefined): Subject | undefined {
  return port?.like ? { kind: "switch", label: String(port.value || port.like), guid: port.like } : undefined;
}

class Outcomes {
  private readonly findings = new Map<string, Check[]>();
  /** The failures that some finding stands for, as a node and a rail. */
  private readonly accounted = new Set<string>();

  constructor(
    private readonly replay: RailReplay,
    private readonly terms: Terms,
  ) {}

  all(): Map<string, SetOutcome> {
    const { set, ports, uplinks, isFinished, layout } = this.replay;
    const nodes = [...set.subjects, ...set.spares];
    const largestFirst = [...groupBy(nodes, (node) => layout.zones[node]).values()].sort((a, b) => b.length - a.length);
    for (const zone of largestFirst) {
      for (const node of zone) this.blamePorts(node, zone);
      for (const rail of ports.rails) this.blameLeaf(zone, rail);
    }
    this.blameUplinks();
    this.disputeTheRest(nodes);
    // A few nodes neither load the uplinks nor show what the other leaves get.
    const amongFew = !loadsAsHard(set.subjects.length, set.members.length);
    const isBlamed = (node: string): boolean => !!this.findings.get(node)?.some((check) => check.node);
    return new Map(
      [...set.subjects, ...set.spares.filter(isBlamed)].map((node) => {
        const findings = this.findings.get(node) ?? [];
        const isTried = ports.partnersOf(node).length > 0 && !ports.accused.has(node);
        const passed =
          isFinished && isTried && ports.openRails(node).every((rail) => this.accounted.has(`${node} ${rail}`));
        const hasCrossed = !amongFew && uplinks.partnersOf(layout.zones[node] ?? "").length > 0;
        return [
          node,
          { findings, proofs: this.proofsOf(node), passed, untried: hasCrossed ? undefined : UPLINK_RATE, amongFew },
        ];
      }),
    );
  }

  /** A job that crashed measured no speed, so there is nothing for a waiver to accept. */
  private add(check: Check, nodes: string[]): void {
    const finding =
      check.check === TOOL_FAULT ? check : (waived([check], this.terms, this.replay.layout.seq)[0] as Check);
    for (const node of nodes) {
      const own = cached(this.findings, node, () => []);
      if (!own.some((other) => other.check === check.check && other.part === check.part)) own.push(finding);
    }
  }

  private onPort(check: Check, node: string): Check {
    const port = this.replay.portOf(node, railOf(check) ?? -1);
    return { ...check, node, ...(port && { part: port.part ?? null, subject: port.subject }) };
  }

  private failuresOn(pair: string[] | undefined, rail: number): Check[] {
    const job = pair && this.replay.jobOf(pair);
    return (job?.checks ?? [])
      .filter((check) => stops(check) && (railOf(check) ?? rail) === rail)
      .map((check) => ({ ...check, hosts: pair }));
  }

  /** The rate to host memory of a rail that was slow into the GPU, if that was measured. */
  private toHost(node: string, check: Check): Check | undefined {
    const { replay } = this;
    const pair =
      replay.toHost && check.check === replay.within.check ? replay.evidenceOn(node, railOf(check) ?? -1) : undefined;
    return (
      pair &&
      replay
        .jobOf(pair, replay.toHost)
        ?.checks.find((one) => one.check === check.check && railOf(one) === railOf(check))
    );
  }

  private withCause(check: Check, node: string, otherwise: string): { isGpuDirect: boolean; remedy: string } {
    const host = this.toHost(node, check);
    if (!host) return { isGpuDirect: false, remedy: otherwise };
    return stops(host)
      ? { isGpuDirect: false, remedy: `To host memory it is slow too, so GPUDirect is not the cause. ${otherwise}` }
      : {
          isGpuDirect: true,
          remedy: `To host memory it carries its rate, so the cable is sound and GPUDirect is slow. ${INTO_THE_GPU}`,
        };
  }

  private blamePorts(node: string, zone: string[]): void {
    const { ports } = this.replay;
    const partner = ports.accused.get(node);
    if (partner) {
      const own =
        this.replay.jobOf([node, partner])?.checks.filter((check) => stops(check) && check.node === node) ?? [];
      // What fails on every rail is the node's, and one finding.
      const isOfAll = own.length > 1 && own.length >= ports.rails.length;
      for (const check of isOfAll ? own.slice(0, 1) : own)
        this.add(isOfAll ? { ...check, part: null, subject: undefined } : this.onPort(check, node), [node]);
      return;
    }
    for (const rail of ports.openRails(node)) {
      // With a partner on another leaf, the fault may be either leaf's.
      if (!ports.witnesses(node, rail).some((partner) => zone.includes(partner))) continue;
      for (const check of this.failuresOn(this.replay.evidenceOn(node, rail), rail))
        this.add({ ...this.onPort(check, node), remedy: this.withCause(check, node, check.remedy).remedy }, [node]);
      this.accounted.add(`${node} ${rail}`);
    }
  }

  private blameLeaf(zone: string[], rail: number): void {
    const { ports, isFinished } = this.replay;
    const isOpen = (node: string): boolean => !this.accounted.has(`${node} ${rail}`);
    // A node whose partners were all at fault is only held up.
    const failing = zone.filter((node) => isOpen(node) && ports.failedWith(node, rail).some(isOpen));
    const [first] = failing;
    if (!first || !isFinished || zone.some((node) => ports.isGood(node, rail))) return;
    const leaf = switchOf(this.replay.portOf(first, rail));
    for (const check of this.failuresOn(this.replay.evidenceOn(first, rail), rail)) {
      const isTold = failing.length > 2 || failing.every((node) => ports.witnesses(node, rail).length);
      const isOfTheLeaf = leaf && isTold && check.outcome === "fail" && railOf(check) !== undefined;
      const doubt = zone.length === 1 ? ALONE : isTold ? "" : NO_PARTNER;
      const isWholeLeaf = isOfTheLeaf && !doubt && check.rule.kind === "speed";
      const { isGpuDirect, remedy } = this.withCause(
        check,
        first,
        isWholeLeaf ? WHOLE_LEAF : `${check.remedy} ${doubt}`.trim(),
      );
      const subject = isOfTheLeaf && !isGpuDirect ? leaf : undefined;
      const alone = zone.length === 1 && `${first} ${this.replay.portOf(first, rail)?.part ?? ""}`.trim();
      const part = alone || subject?.label || `${check.part ? `${check.part} of ` : ""}${toHostlist(failing)}`;
      this.add({ ...check, node: null, hosts: failing, part, subject, remedy }, failing);
    }
    for (const node of failing) this.accounted.add(`${node} ${rail}`);
  }

  /** A leaf that was slow twice is named, or one whose partner is fast with another. Otherwise both ends are. */
  private blameUplinks(): void {
    const { crossings, uplinks, cleared } = this.replay;
    for (const { zones, rail, flows, rateGbps, check } of crossings.filter(
      (one): one is Crossing & { check: Check } => !!one.check && stops(one.check),
    )) {
      const fast = crossings.filter(
        (one) =>
          one.rail === rail &&
          loadsAsHard(one.flows, flows) &&
          one.rateGbps * CLEARLY > rateGbps &&
          !(one.check && stops(one.check)),
      );
      const open = zones.filter((zone) => !fast.some((one) => one.zones.includes(zone)));
      const twice = open.filter((zone) => uplinks.failedWith(zone, rail).length > 1);
      for (const named of twice.length ? twice.map((zone) => [zone]) : [open.length ? open : zones]) {
        const leaves = named.flatMap((zone) => switchOf(this.replay.leafOf(zone, rail)) ?? []);
        const [one, other] = leaves;
        const ends = leaves.map((leaf) => (leaf.kind === "switch" ? leaf.guid : "")) as [string, string];
        const subject: Subject | undefined =
          one && other ? { kind: "link", label: `${one.label} - ${other.label}`, ends } : one;
        const hosts = named.flatMap((zone) => cleared.get(zone) ?? []);
        this.add({ ...check, node: null, hosts, part: subject?.label ?? null, subject }, hosts);
      }
    }
  }

  /** Every failure of a job ends up in a finding. */
  private disputeTheRest(nodes: string[]): void {
    const { ports, uplinks, cleared, isFinished, across } = this.replay;
    const within = nodes.flatMap((node) =>
      ports.partnersOf(node).flatMap((other) => (node < other ? (this.replay.jobOf([node, other]) ?? []) : [])),
    );
    const crossed = [...cleared.keys()].flatMap((zone) =>
      uplinks
        .partnersOf(zone)
        .flatMap((other) =>
          this.replay.pairsBetween([zone, other]).flatMap((pair) => this.replay.jobOf(pair, across) ?? []),
        ),
    );
    for (const { checks, launch } of distinct([...within, ...crossed])) {
      const { hosts } = launch;
      const isAccounted = (check: Check): boolean =>
        launch.test !== across.id &&
        hosts.some(
          (node) =>
            ports.accused.has(node) ||
            (railOf(check) === undefined ? ports.rails : [railOf(check)]).some((rail) =>
              this.accounted.has(`${node} ${rail}`),
            ),
        );
      for (const check of checks.filter((one) => stops(one) && !isAccounted(one))) {
        const bothPass = hosts.every((node) => ports.isGood(node, railOf(check) ?? 0));
        const why = !isFinished
          ? "The search for the cause is unfinished: run the gate again."
          : bothPass
            ? COMES_AND_GOES
            : NO_PARTNER;
        const part = `${check.part ? `${check.part} of ` : ""}${toHostlist(hosts)}`;
        if (check.node) this.add(this.onPort(check, check.node), [check.node]);
        else
          this.add(
            {
              ...check,
              hosts,
              part,
              subject: undefined,
              remedy: check.rule.kind === "speed" ? why : `${check.remedy} ${why}`,
            },
            hosts,
          );
      }
    }
  }

  /** Each rail by the first job that it passed in. */
  private proofsOf(node: string): JudgedLaunch[] {
    const { ports } = this.replay;
    const jobs = ports.partnersOf(node).flatMap((partner) => this.replay.jobOf([node, partner]) ?? []);
    const passes = jobs.flatMap((job) => {
      const failed = job.checks.filter(stops).map(railOf);
      return failed.includes(undefined)
        ? []
        : job.checks.flatMap((check) => (failed.includes(railOf(check)) ? [] : { job, check }));
    });
    const firsts = withFreshKeys(passes, ({ check }) => [`${check.check} ${railOf(check)}`]);
    return [...groupBy(firsts, ({ job }) => job)].map(([job, own]) => ({
      ...job,
      checks: own.map(({ check }) => ({ ...this.onPort(check, node), hosts: job.launch.hosts })),
    }));
  }
}

export function railOutcomes(replay: RailReplay, terms: Terms): Map<string, SetOutcome> {
  return new Outcomes(replay, terms).all();
}
