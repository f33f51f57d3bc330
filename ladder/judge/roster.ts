// A node that a run was ordered to test stays in the count, whatever becomes of the inventory.

import { distinct, without } from "../collections.ts";
import { DEFAULT_GROUP, type Plan, type PlanNode } from "../inventory/plan.ts";
import type { Attempt } from "../record/entries.ts";
import { explainsEdit } from "./notes.ts";

export const TAKEN_OUT = "taken out of the inventory";

export interface Roster {
  /** The plan, with the nodes that were taken out of it put back as excluded. */
  plan: Plan;
  /** The spares in use, each with the node whose place it has. */
  swaps: { spare: string; replaces: string }[];
  /** Every name that a node's place in the order has had. */
  namesOf(node: string): string[];
}

/** One ordered node. A spare can take its place, and so can the corrected spelling of a name that never answered. */
interface Place {
  holder: PlanNode;
  names: Set<string>;
  /**
   * The runs that were asked to test it. Two places that were in the same run are different nodes, and are never
   * merged.
   */
  runs: Set<number>;
}

class Places {
  private readonly byName = new Map<string, Place>();
  private listed = new Set<string>();

  constructor(private readonly hasAnswered: (node: string) => boolean) {}

  get ordered(): Place[] {
    return distinct([...this.byName.values()]).filter(({ runs }) => runs.size);
  }

  of(name: string): Place | undefined {
    return this.byName.get(name);
  }

  /** Seats the nodes of the next inventory. `attempt` is the one that recorded it. */
  seat({ nodes }: Plan, attempt?: Attempt): void {
    const listed = new Set(nodes.map(({ name }) => name));
    const isVacant = (place: Place | undefined): boolean => !!place && !listed.has(place.holder.name);
    const replaced = new Set(nodes.map(({ replaces }) => replaces));
    const silent = without([...this.listed], listed).filter((name) => !replaced.has(name) && !this.hasAnswered(name));
    for (const node of nodes) {
      const { name, replaces } = node;
      const known = this.of(name);
      const own = known && (known.holder.name === name || isVacant(known)) ? known : undefined;
      const isCorrected = !this.listed.has(name) && explainsEdit(attempt, name);
      const old = this.of(replaces ?? (isCorrected ? silent.shift() : undefined) ?? "");
      const place = own ?? { holder: node, names: new Set([name]), runs: new Set() };
      place.holder = node;
      this.byName.set(name, place);
      if (old && old !== place && isVacant(old) && ![...old.runs].some((run) => place.runs.has(run)))
        this.join(place, old);
    }
    this.listed = listed;
  }

  order(run: number): void {
    for (const name of this.listed) this.of(name)?.runs.add(run);
  }

  private join(place: Place, old: Place): void {
    for (const run of old.runs) place.runs.add(run);
    for (const name of old.names) {
      place.names.add(name);
      if (this.of(name) === old) this.byName.set(name, place);
    }
  }
}

export function rosterOf(attempts: Attempt[], plan: Plan, hasAnswered: (node: string) => boolean): Roster {
  const places = new Places(hasAnswered);
  for (const attempt of attempts) {
    places.seat(attempt.plan, attempt);
    if (attempt.kind === "run") places.order(attempt.number);
  }
  places.seat(plan);
  const listed = new Set(plan.nodes.map(({ name }) => name));
  const [anyGroup = DEFAULT_GROUP] = Object.keys(plan.specs);
  const takenOut = places.ordered
    .filter(({ holder }) => !listed.has(holder.name))
    .map(({ holder }) => ({
      ...holder,
      group: Object.hasOwn(plan.specs, holder.group) ? holder.group : anyGroup,
      excluded: holder.excluded ?? TAKEN_OUT,
    }));
  return {
    plan: takenOut.length ? { ...plan, nodes: [...plan.nodes, ...takenOut] } : plan,
    swaps: plan.nodes.flatMap(({ name, replaces }) => (replaces ? { spare: name, replaces } : [])),
    namesOf: (node) => [...(places.of(node)?.names ?? [node])],
  };
}
