// Between two runs people reseat cables and restart switches, and the rails' counters show it.

import { groupBy } from "../collections.ts";
import { changedId, type Measurement } from "../model/measurement.ts";
import { subjectKey } from "../model/subject.ts";
import { DECLARED } from "../probes/catalogue.ts";
import { portPart } from "../probes/facts.ts";
import type { Entry } from "../record/entries.ts";

/** Reseating a cable costs one or two. Azure's health checks fail a link at five in a day. */
const FEW_LINK_LOSSES = 4;

/** How a node's counters grew before the reading that began a run. */
export interface Growth {
  reading: Entry<"reading">;
  counted: Measurement[];
  /** A note said meanwhile that the node was worked on. */
  noted: boolean;
}

function isLinkLoss({ id }: Measurement): boolean {
  return DECLARED.get(id)?.recabling === "link losses";
}

function leafOf({ facts }: Entry<"reading">, loss: Measurement): string | undefined {
  return facts?.ports.find((port) => subjectKey({ subject: portPart(port) }) === subjectKey(loss))?.leaf?.guid;
}

/** The losses that every rail on a leaf has counted, where those are of more than one node. */
function sharedLosses(growths: Growth[]): Map<string | undefined, number> {
  const losses = growths.flatMap(({ reading, counted }) =>
    counted
      .filter(isLinkLoss)
      .map((loss) => ({ node: reading.node, leaf: leafOf(reading, loss), value: Number(loss.value) })),
  );
  return new Map(
    [...groupBy(losses, ({ leaf }) => leaf)]
      .filter(([leaf, own]) => leaf && own.some(({ node }) => node !== own[0]?.node))
      .map(([leaf, own]) => [leaf, own.reduce((least, { value }) => Math.min(least, value), Number.POSITIVE_INFINITY)]),
  );
}

/** Divides what one run's readings counted into the links that were only recabled, and the growth that is held to its rule. */
export function withoutRecabling(
  growths: Growth[],
): { reading: Entry<"reading">; recabled: Measurement[]; grown: Measurement[] }[] {
  const moved = growths.filter(({ counted }) => counted.some(({ value }) => value));
  const shared = moved.length ? sharedLosses(growths) : new Map();
  return moved.map(({ reading, counted, noted }) => {
    const grown = counted.filter(({ value }) => value);
    const recabled = grown.filter(
      (one) =>
        isLinkLoss(one) && (noted || Number(one.value) <= (shared.get(leafOf(reading, one)) ?? 0) + FEW_LINK_LOSSES),
    );
    const parts = recabled.map(subjectKey);
    // Until its repair, a part that has failed goes on counting.
    const held = noted
      ? []
      : grown.filter((one) => !(DECLARED.get(one.id)?.recabling && parts.includes(subjectKey(one))));
    return { reading, recabled, grown: held.map((one) => ({ ...one, id: changedId(one.id) })) };
  });
}
