// Both ends of a rail's cable: where it is plugged in, or was, and where it belongs.

import { cached, groupBy, majority } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Check } from "../../ladder/judge/check.ts";
import { subjectKey } from "../../ladder/model/subject.ts";
import { type Port, portNames } from "../../ladder/probes/facts.ts";
import { findRails, railPart } from "../../ladder/probes/rails.ts";
import type { Target } from "../../ladder/probes/target.ts";
import { switchName } from "../../parsers/ibnetdiscover.ts";

type Leaf = NonNullable<Port["leaf"]>;

export interface CableEnds {
  /** `gpu017 mlx5_4` */
  from: string;
  /** `leaf-5 port 17`, or null where nothing tells. */
  to: string | null;
  /** How `to` is known. */
  basis: "read" | "last read" | "the cable plan" | "its neighbours" | null;
  /** For a cable in the wrong port: the right one. */
  due?: string;
  /** The cable is in the right port. It failed only because its leaf has as many wrong cables as right ones. */
  isInPlace?: true;
}

function portText({ name, guid, port }: Leaf): string {
  return `${switchName(name) || guid} port ${port}`;
}

function leavesOf({ rails }: Target): (Leaf | undefined)[] {
  return rails.map(({ port }) => port?.leaf);
}

export class Cabling {
  /** By a rail's number and a leaf: the nodes whose rail of that number is on it. */
  private onLeaf?: Map<string, { target: Target }[]>;
  private readonly usual = new Map<string, Leaf | undefined>();

  constructor(private readonly acceptance: Pick<Acceptance, "targets" | "history" | "plan">) {}

  /** Undefined if the finding is about no rail. */
  endsOf(check: Check, isMisplaced: boolean): CableEnds | undefined {
    const target = this.acceptance.targets.get(check.node ?? "");
    const at = target?.rails.findIndex((one) => subjectKey({ subject: railPart(one) }) === subjectKey(check)) ?? -1;
    const rail = target?.rails[at];
    if (!target || !rail) return undefined;
    const seen = this.acceptance.history.timeline
      .of(target.name)
      .readings.flatMap(({ facts }) => (facts && findRails([rail.name], facts)[0]?.port) || []);
    const [port, leaf] = [seen.at(-1), seen.findLast((one) => one.leaf)?.leaf];
    const from = `${target.name} ${port ? portNames(port)[1] : rail.name}`;
    const planned = this.acceptance.plan.cables?.find(
      (cable) => cable.node === target.name && [rail.name, ...(port ? portNames(port) : [])].includes(cable.rail),
    );
    const read: CableEnds | undefined = leaf && {
      from,
      to: portText(leaf),
      basis: rail.port?.leaf ? "read" : "last read",
    };
    if (read && !isMisplaced) return read;
    if (read && !planned && this.usualLeaf(target, at)?.guid === leaf?.guid) return { ...read, isInPlace: true };
    const due = planned ? `${planned.leaf} port ${planned.port}` : this.inferred(target, at);
    if (read) return { ...read, due };
    return { from, to: due ?? null, basis: planned ? "the cable plan" : due ? "its neighbours" : null };
  }

  /** The leaf that this rail has on the nodes with which this one shares most leaves. */
  private usualLeaf(target: Target, at: number): Leaf | undefined {
    this.onLeaf ??= groupBy(
      [...this.acceptance.targets.values()].flatMap((one) =>
        leavesOf(one).flatMap((leaf, rail) => (leaf ? { key: `${rail} ${leaf.guid}`, target: one } : [])),
      ),
      ({ key }) => key,
    );
    return cached(this.usual, `${target.name} ${at}`, () => {
      const theirs = leavesOf(target)
        .flatMap((leaf, rail) => (rail !== at && this.onLeaf?.get(`${rail} ${leaf?.guid}`)) || [])
        .flatMap((other) => (other.target !== target && leavesOf(other.target)[at]) || []);
      const guid = majority(theirs.map((leaf) => leaf.guid))?.value;
      return theirs.find((leaf) => leaf.guid === guid);
    });
  }

  /** A node's rails usually have one port number on all their leaves. Failing that, another of its cables may sit in the right port. */
  private inferred(target: Target, at: number): string | undefined {
    const leaf = this.usualLeaf(target, at);
    if (!leaf) return undefined;
    const own = leavesOf(target);
    const isRight = (one: Leaf | undefined, rail: number): boolean => one?.guid === this.usualLeaf(target, rail)?.guid;
    const intruder = own.find((one, rail) => one?.guid === leaf.guid && !isRight(one, rail));
    const [number, other] = new Set(own.flatMap((one, rail) => (one && isRight(one, rail) ? one.port : [])));
    const isTaken = this.onLeaf?.get(`${at} ${leaf.guid}`)?.some((one) => leavesOf(one.target)[at]?.port === number);
    const port = intruder?.port ?? (other === undefined && !isTaken ? number : undefined);
    return port === undefined ? `${switchName(leaf.name) || leaf.guid}, port unknown` : portText({ ...leaf, port });
  }
}

/** `gpu017 mlx5_4 to leaf-5 port 17 (last read)` */
export function cableText({ from, to, basis }: CableEnds): string {
  const how = basis === "read" ? "" : basis === "last read" ? " (last read)" : ` (going by ${basis})`;
  return to ? `${from} to ${to}${how}` : `${from} to a port that was never read`;
}
