import { groupBy } from "../collections.ts";
import type { Blame, Placement, Search } from "./search.ts";

function neighbours(nodes: string[], offset = 0): string[][] {
  return Array.from({ length: Math.floor((nodes.length - offset) / 2) }, (_, index) =>
    nodes.slice(offset + 2 * index, offset + 2 * index + 2),
  );
}

/**
 * Pairs every subject, within its leaves where it can. A node is cleared by any passing pair. It is blamed by its own
 * log, or for failing with two nodes that are known to be good (with one, where there is no second).
 * `good` starts with the nodes that may be borrowed as partners, and gains those that are cleared.
 */
export function* searchPairs(
  subjects: string[],
  good: Set<string>,
  { order, zones }: Placement,
  { culprits }: Blame,
): Search {
  const place = new Map(order.map((node, index) => [node, index]));
  const failedWith = new Map(subjects.map((node): [string, string[]] => [node, []]));
  const open = (): string[] => subjects.filter((node) => !good.has(node) && !culprits.has(node));
  const witnesses = (node: string): string[] => (failedWith.get(node) ?? []).filter((partner) => good.has(partner));

  function* run(pairs: string[][]): Search {
    const trials = pairs.length ? yield pairs : [];
    for (const [index, { ok, accused }] of trials.entries()) {
      const pair = pairs[index] as string[];
      for (const [side, node] of pair.entries()) {
        if (accused.includes(node)) culprits.set(node, pair);
        else if (ok) good.add(node);
        else if (!accused.length) failedWith.get(node)?.push(pair[1 - side] as string);
      }
    }
    for (const node of culprits.keys()) good.delete(node);
  }

  /**
   * Prefers a partner on the node's own leaves, and then one far from those that it failed with, so that it is not
   * blamed for a bad spine.
   */
  function partnerFor(node: string, borrowed: Map<string, number>): string | undefined {
    const at = place.get(node) ?? 0;
    const failed = failedWith.get(node) ?? [];
    const badSide = Math.sign((place.get(failed.at(-1) ?? node) ?? 0) - at);
    let best: { partner: string; cost: number } | undefined;
    for (const partner of good) {
      const distance = (place.get(partner) ?? 0) - at;
      const cost =
        (zones[partner] === zones[node] ? 0 : 1e12) +
        (borrowed.get(partner) ?? 0) * 1e6 +
        (Math.sign(distance) === badSide ? 1e5 : 0) +
        Math.abs(distance);
      if (!failed.includes(partner) && (!best || cost < best.cost)) best = { partner, cost };
    }
    if (best) borrowed.set(best.partner, (borrowed.get(best.partner) ?? 0) + 1);
    return best?.partner;
  }

  /** The last partner to try, for a node that has failed only with nodes of other leaves, all to one side of it. */
  function farNeighbour(node: string): string | undefined {
    const at = place.get(node) ?? 0;
    const [side = 0, otherSide] = new Set(witnesses(node).map((witness) => Math.sign((place.get(witness) ?? 0) - at)));
    const vouched = otherSide || witnesses(node).some((witness) => zones[node] && zones[witness] === zones[node]);
    const neighbour = order[at - side] ?? "";
    const usable = (good.has(neighbour) || failedWith.has(neighbour)) && !culprits.has(neighbour);
    return side && !vouched && usable && !failedWith.get(node)?.includes(neighbour) ? neighbour : undefined;
  }

  yield* run([...groupBy(subjects, (node) => zones[node]).values()].flatMap((zone) => neighbours(zone)));
  // With no good node yet, other pairings may find one.
  const pairings = [(nodes: string[]) => neighbours(nodes), (nodes: string[]) => neighbours(nodes, 1), acrossGaps];
  for (;;) {
    if (!good.size) {
      const pairing = pairings.shift();
      if (!pairing) return;
      yield* run(pairing(open()).filter(([a = "", b = ""]) => !failedWith.get(a)?.includes(b)));
      continue;
    }
    const borrowed = new Map<string, number>();
    const retries = open().flatMap((node) => {
      const partner = (witnesses(node).length < 2 ? partnerFor(node, borrowed) : undefined) ?? farNeighbour(node);
      return partner ? [[node, partner]] : [];
    });
    if (!retries.length) break;
    yield* run(retries);
  }
  for (const node of open()) culprits.set(node, [node, witnesses(node).at(-1) as string]);
}

/** First with third, second with fourth. */
function acrossGaps(nodes: string[]): string[][] {
  return nodes.flatMap((node, index) =>
    index % 4 < 2 && index + 2 < nodes.length ? [[node, nodes[index + 2] as string]] : [],
  );
}
