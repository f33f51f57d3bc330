import { cached, groupBy, majority, median } from "../collections.ts";
import type { Measurement } from "../model/measurement.ts";
import { isUsual, type Peers } from "../model/rule.ts";
import { byId } from "./by-id.ts";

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

type Likes = Map<string | undefined, Like>;

/** One check's measurements, in the members' order. */
type Lists = (Measurement[] | undefined)[];

const FEWEST_FOR_A_MEDIAN = 3;
const MOST_HOLDERS = 5;

/** One check's values, by kind of part. */
function likesIn(lists: Lists): Likes {
  const likes: Likes = new Map();
  for (const list of lists) {
    for (const { like, value } of list ?? []) {
      if (value === null) continue;
      const known = likes.get(like);
      if (known) known.values.push(value);
      else likes.set(like, { values: [value] });
    }
  }
  return likes;
}

/** What a set of nodes measured, indexed by check and by kind of part. Each figure is worked out once, when asked for. */
export class Fleet implements Peers {
  private lists?: Map<string, Lists>;
  private readonly likes = new Map<string, Likes>();
  private places?: Map<string, number>;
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
    const kindsIn = (list: Measurement[] = []): (string | undefined)[] =>
      list.filter(({ value }) => value !== null).map(({ like }) => like);
    const lists = this.listsOf(id);
    this.places ??= new Map(this.members.map((member, place) => [member.node, place]));
    const nodes = cached(this.readers, id, () => lists.filter((list) => kindsIn(list).length).length);
    const own = new Set(kindsIn(lists[this.places.get(node) ?? -1]));
    const odd = [...this.likesOf(id)].filter(([kind, { values }]) => own.has(kind) !== isUsual(values.length, nodes));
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
    return this.likesOf(id).get(like) ?? { values: [] };
  }

  private likesOf(id: string): Likes {
    return cached(this.likes, id, () => likesIn(this.listsOf(id)));
  }

  private listsOf(id: string): Lists {
    if (!this.lists) {
      const lists = new Map<string, Lists>();
      for (const [place, { measurements }] of this.members.entries())
        for (const [own, list] of byId(measurements)) cached(lists, own, () => [])[place] = list;
      this.lists = lists;
    }
    return this.lists.get(id) ?? [];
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
