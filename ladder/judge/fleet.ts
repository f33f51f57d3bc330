import { cached, groupBy, majority, median } from "../collections.ts";
import type { Measurement } from "../model/measurement.ts";
import { isUsual, type Peers } from "../model/rule.ts";

export interface Member {
  node: string;
  measurements: Measurement[];
}

interface Like {
  values: Measurement["value"][];
  sorted?: Float64Array;
  median?: number | null;
  majority?: ReturnType<Peers["majority"]>;
}

type Index = Map<string, Map<string | undefined, Like>>;

const FEWEST_FOR_A_MEDIAN = 3;
const MOST_HOLDERS = 5;

function indexOf(members: Member[]): Index {
  const index: Index = new Map();
  for (const { measurements } of members) {
    for (const { id, like, value } of measurements) {
      if (value === null) continue;
      const known = index.get(id)?.get(like);
      if (known) known.values.push(value);
      else cached(index, id, () => new Map()).set(like, { values: [value] });
    }
  }
  return index;
}

/** What a set of nodes measured, indexed by check and by kind of part. Each figure is worked out once, when asked for. */
export class Fleet implements Peers {
  private index?: Index;
  private byNode?: Map<string, Member>;
  private readonly readers = new Map<string, number>();
  private readonly owners = new Map<string, Map<Measurement["value"], Member[]>>();

  /** `everyone` is asked which nodes share a value, since that question crosses groups. */
  constructor(
    private readonly members: Member[],
    private readonly everyone?: Fleet,
  ) {}

  count(measurement: Measurement): number {
    return this.like(measurement).values.length;
  }

  median(measurement: Measurement): number | null {
    const like = this.like(measurement);
    if (like.median === undefined)
      like.median = like.values.length < FEWEST_FOR_A_MEDIAN ? null : median(like.values.map(Number));
    return like.median;
  }

  quantile(measurement: Measurement, share: number): number {
    const like = this.like(measurement);
    like.sorted ??= Float64Array.from(like.values, Number).sort();
    return like.sorted[Math.max(0, Math.ceil(like.sorted.length * share) - 1)] ?? Number(measurement.value);
  }

  oddKinds(id: string, node: string): ReturnType<Peers["oddKinds"]> {
    const kindsOf = (member?: Member): (string | undefined)[] =>
      member?.measurements.flatMap((one) => (one.id === id && one.value !== null ? [one.like] : [])) ?? [];
    this.index ??= indexOf(this.members);
    this.byNode ??= new Map(this.members.map((member) => [member.node, member]));
    const nodes = cached(this.readers, id, () => this.members.filter((member) => kindsOf(member).length).length);
    const own = new Set(kindsOf(this.byNode.get(node)));
    const odd = [...(this.index.get(id) ?? [])].filter(
      ([kind, { values }]) => own.has(kind) !== isUsual(values.length, nodes),
    );
    const kinds = odd.flatMap(([kind]) => kind ?? []);
    return { lacking: kinds.filter((kind) => !own.has(kind)), extra: kinds.filter((kind) => own.has(kind)) };
  }

  majority(measurement: Measurement): ReturnType<Peers["majority"]> {
    const like = this.like(measurement);
    if (like.majority === undefined) like.majority = majority(like.values);
    return like.majority;
  }

  holders(measurement: Measurement): string[] {
    if (this.everyone) return this.everyone.holders(measurement);
    const { id, value } = measurement;
    const byValue = cached(this.owners, id, () =>
      groupBy(this.members, ({ measurements }) => measurements.find((other) => other.id === id)?.value ?? null),
    );
    return (byValue.get(value) ?? []).slice(0, MOST_HOLDERS).map(({ node }) => node);
  }

  private like({ id, like }: Measurement): Like {
    this.index ??= indexOf(this.members);
    return this.index.get(id)?.get(like) ?? { values: [] };
  }
}

/** For a result on its own: nothing differs from peers that are not there. */
export const NO_PEERS: Peers = {
  median: () => null,
  quantile: ({ value }) => Number(value),
  oddKinds: () => ({ lacking: [], extra: [] }),
  majority: ({ value }) => ({ value, count: 1 }),
  count: () => 1,
  holders: () => [],
};
