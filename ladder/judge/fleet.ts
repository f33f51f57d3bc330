import { cached, groupBy, majority, median } from "../collections.ts";
import type { Measurement } from "../gates/measurement.ts";
import type { Peers } from "../gates/rule.ts";

export interface Member {
  node: string;
  measurements: Measurement[];
}

interface Like {
  values: Measurement["value"][];
  median?: number | null;
  majority?: ReturnType<Peers["majority"]>;
}

const FEWEST_FOR_A_MEDIAN = 3;

/** What a set of nodes measured, indexed by check and by kind of part. Each figure is worked out once. */
export class Fleet {
  private readonly index = new Map<string, Map<string | undefined, Like>>();
  private readonly owners = new Map<string, Map<Measurement["value"], Member[]>>();

  constructor(private readonly members: Member[]) {}

  /** Most checks have no use for peers, so a check's values are gathered when they are first asked for. */
  private like({ id, like }: Measurement): Like {
    const kinds = cached(this.index, id, () => {
      const all = this.members.flatMap(({ measurements }) =>
        measurements.filter((one) => one.id === id && one.value !== null),
      );
      return new Map(
        [...groupBy(all, (one) => one.like)].map(([kind, same]) => [kind, { values: same.map(({ value }) => value) }]),
      );
    });
    return kinds.get(like) ?? { values: [] };
  }

  /** `everyone` is asked which nodes share a value, since that question crosses groups. */
  peersOf(node: string | null, everyone: () => Fleet = () => this): Peers {
    return {
      count: (measurement) => this.like(measurement).values.length,
      sharing: (measurement) =>
        everyone()
          .holders(measurement)
          .filter((other) => other !== node),
      median: (measurement) => {
        const like = this.like(measurement);
        if (like.median === undefined)
          like.median = like.values.length < FEWEST_FOR_A_MEDIAN ? null : median(like.values.map(Number));
        return like.median;
      },
      majority: (measurement) => {
        const like = this.like(measurement);
        if (like.majority === undefined) like.majority = majority(like.values);
        return like.majority;
      },
    };
  }

  private holders({ id, value }: Measurement): string[] {
    const byValue = cached(this.owners, id, () =>
      groupBy(this.members, ({ measurements }) => measurements.find((other) => other.id === id)?.value ?? null),
    );
    return (byValue.get(value) ?? []).slice(0, 5).map(({ node }) => node);
  }
}

/** For a result on its own: nothing differs from peers that are not there. */
export const NO_PEERS: Peers = {
  median: () => null,
  majority: ({ value }) => ({ value, count: 1 }),
  count: () => 1,
  sharing: () => [],
};
