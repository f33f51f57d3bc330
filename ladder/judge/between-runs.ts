// Between two runs people reseat cables and restart switches, and the rails' counters show it.

import { groupBy } from "../collections.ts";
import { changedId, type Measurement } from "../model/measurement.ts";
import { subjectKey } from "../model/subject.ts";
import { DECLARED } from "../probes/catalogue.ts";
import { portPart } from "../probes/facts.ts";
import type { Entry } from "../record/entries.ts";
import type { Difference } from "./difference.ts";

/** Reseating a cable costs one or two. Azure's health checks fail a link at five in a day. */
export const FEW_LINK_LOSSES = 4;

/** How a node's counters grew before the reading that began a run. */
export interface Growth {
  /** The attempt of the reading before. */
  since: number;
  reading: Entry<"reading">;
  counted: Measurement[];
  /**
   * The rails that had errors, on a node that has a repair note since. A bad link counts errors until it is repaired,
   * so those are forgiven.
   */
  repaired: Set<string>;
  /** Its links went down with the node, which makes no result stale. */
  restarted: boolean;
}

export function isOfACable({ id }: Measurement): boolean {
  return !!DECLARED.get(id)?.recabling;
}

function isLinkLoss({ id }: Measurement): boolean {
  return DECLARED.get(id)?.recabling === "link losses";
}

/**
 * A restart clears the counters on most adapters, but not on all. This is the least number of link losses that fits
 * both cases.
 */
export function lossesSinceRestart(differences: Difference[]): Measurement[] {
  return differences.flatMap((one) => {
    if (one.how !== "counted" || !isLinkLoss(one.after)) return [];
    const [before, after] = [Number(one.before.value), Number(one.after.value)];
    return { ...one.after, value: after < before ? after : after - before, note: undefined };
  });
}

function leafOf({ facts }: Entry<"reading">, loss: Measurement): string | undefined {
  return facts?.ports.find((port) => subjectKey({ subject: portPart(port) }) === subjectKey(loss))?.leaf?.guid;
}

/** What one rail counted between two attempts. */
interface Losses {
  node: string;
  rail: string;
  since: number;
  until: number;
  count: number;
}

function lossesByLeaf(growths: Growth[]): Map<string | undefined, (Losses & { leaf?: string })[]> {
  const all = growths.flatMap(({ since, reading, counted }) =>
    counted.filter(isLinkLoss).map((loss) => ({
      leaf: leafOf(reading, loss),
      node: reading.node,
      rail: `${reading.node} ${subjectKey(loss)}`,
      since,
      until: reading.attempt,
      count: Number(loss.value),
    })),
  );
  return groupBy(all, ({ leaf }) => leaf);
}

/** The losses that every other node's rail on the leaf counted in the same time, of those that have been read since. */
function sharedLosses({ since, reading }: Growth, onTheLeaf: Losses[]): number {
  const meanwhile = onTheLeaf.filter(
    (one) => one.node !== reading.node && one.since < reading.attempt && one.until > since,
  );
  const counts = [...groupBy(meanwhile, ({ rail }) => rail).values()]
    .filter((own) => own.some(({ until }) => until >= reading.attempt))
    .map((own) => own.reduce((sum, { count }) => sum + count, 0));
  return counts.length ? Math.min(...counts) : 0;
}

/**
 * Divides what was counted between runs into the links that were only recabled, and the growth that is held to its rule.
 * A node that is read later can change what its leaf is known to share, and so the answer for an earlier reading.
 */
export function withoutRecabling(
  growths: Growth[],
): { reading: Entry<"reading">; recabled: Measurement[]; grown: Measurement[] }[] {
  const moved = growths.filter(({ counted }) => counted.some(({ value }) => value));
  let byLeaf: ReturnType<typeof lossesByLeaf> | undefined;
  const isFew = (loss: Measurement, growth: Growth): boolean => {
    if (Number(loss.value) <= FEW_LINK_LOSSES) return true;
    const leaf = leafOf(growth.reading, loss);
    byLeaf ??= lossesByLeaf(growths);
    return !!leaf && Number(loss.value) <= sharedLosses(growth, byLeaf.get(leaf) ?? []) + FEW_LINK_LOSSES;
  };
  return moved.map((growth) => {
    const { reading, counted, repaired, restarted } = growth;
    const grown = counted.filter(({ value }) => Number(value) > (restarted ? FEW_LINK_LOSSES : 0));
    const ofCables = grown.filter(isOfACable);
    const recabled = ofCables.filter((one) => repaired.has(subjectKey(one)) || (isLinkLoss(one) && isFew(one, growth)));
    const rails = recabled.map(subjectKey);
    const held = grown.filter((one) => !(isOfACable(one) && rails.includes(subjectKey(one))));
    return { reading, recabled, grown: held.map((one) => ({ ...one, id: changedId(one.id) })) };
  });
}
