// Like nodes share most of their measurements as the very same objects (record/log.ts). Here they come to share the
// lists of them too, so that what was worked out for one node's list can serve the next node.

import { cached, groupBy } from "../collections.ts";
import type { Measurement, Reading } from "../model/measurement.ts";

/** Measurements by id. The lists are shared, and must not be changed. */
export type Values = Map<string, Measurement[]>;

/** Where each id's measurements stand in lists of one shape, and what the last such list had there. */
type Arrangement = { id: string; places: number[]; last: Measurement[] }[];

const ARRANGEMENTS = new Map<string, Arrangement>();
const MOST_ARRANGEMENTS = 1000;

function arrangementOf(measurements: Measurement[]): Arrangement {
  const places = groupBy(measurements.keys(), (place) => (measurements[place] as Measurement).id);
  return [...places].map(([id, own]) => ({ id, places: own, last: [] }));
}

/** Undefined if the measurements are laid out otherwise. */
function sortedInto(layout: Arrangement, measurements: Measurement[]): Values | undefined {
  const values: Values = new Map();
  for (const group of layout) {
    const { id, places, last } = group;
    let same = 0;
    while (same < places.length && measurements[places[same] as number] === last[same]) same++;
    if (same < places.length) {
      const own = places.map((place) => measurements[place] as Measurement);
      if (own.some((one) => one.id !== id)) return undefined;
      group.last = own;
    }
    values.set(id, group.last);
  }
  return values;
}

export function byId(measurements: Measurement[]): Values {
  const shape = `${measurements.length} ${measurements[0]?.id}`;
  const known = ARRANGEMENTS.get(shape);
  const values = known && sortedInto(known, measurements);
  if (values) return values;
  if (ARRANGEMENTS.size > MOST_ARRANGEMENTS) ARRANGEMENTS.clear();
  const layout = arrangementOf(measurements);
  ARRANGEMENTS.set(shape, layout);
  return sortedInto(layout, measurements) as Values;
}

const OF_READINGS = new WeakMap<Measurement[], Values>();

/** A reading is looked into many times, so this is kept. */
export function byIdIn({ measurements }: Reading): Values {
  return cached(OF_READINGS, measurements, () => byId(measurements));
}
