import { groupBy } from "../collections.ts";
import type { Mask } from "../inventory/private-text.ts";
import type { Area } from "../model/kind.ts";
import type { Measurement } from "../model/measurement.ts";
import { subjectKey } from "../model/subject.ts";
import { ABSENT } from "../probes/bmc.ts";
import { areaOf, type Declared } from "../probes/catalogue.ts";
import { BOOT_ID } from "../probes/host.ts";
import type { Moment } from "./check.ts";
import type { Difference } from "./difference.ts";

/** Something that happened to a node between two of its readings. */
export interface Change extends Moment {
  node: string;
  /** Another value of an identity or a setting; a part that came or went; a restart; a link that went down and came back. */
  what: "identity" | "setting" | "presence" | "restart" | "recabling";
  area: Area;
  declared: Declared;
  part: string | null;
  /** The key of its subject. */
  subject: string;
  before: string;
  after: string;
}

function whatOf(one: Difference): Change["what"] | undefined {
  const { id, kind, listsParts } = one.declared;
  if (id === BOOT_ID) return one.how === "appeared" && !one.firstSight ? "restart" : undefined;
  if (one.how === "changed" && (kind === "identity" || kind === "setting"))
    return [one.before.value, one.after.value].includes(ABSENT) ? "presence" : kind;
  return listsParts && (one.how === "gone" || (one.how === "appeared" && !one.firstSight)) ? "presence" : undefined;
}

export function changeOf(
  what: Change["what"],
  declared: Declared,
  measurement: Measurement,
): Omit<Change, "node" | keyof Moment> {
  const { part = null, value } = measurement;
  return {
    what,
    declared,
    part,
    subject: subjectKey(measurement),
    area: areaOf(declared, measurement),
    before: ABSENT,
    after: String(value),
  };
}

export function changesIn(differences: Difference[]): ReturnType<typeof changeOf>[] {
  return differences.filter(whatOf).map((one) => {
    const what = whatOf(one) as Change["what"];
    if (one.how === "gone")
      return { ...changeOf(what, one.declared, one.before), before: String(one.before.value), after: ABSENT };
    return { ...changeOf(what, one.declared, one.after), before: "before" in one ? String(one.before.value) : ABSENT };
  });
}

/** Of these changes, the first and the last of each value, where it ended as something else than it began. */
export function lasting(changes: Change[]): { first: Change; last: Change }[] {
  const byValue = groupBy(changes, ({ declared, subject }) => `${declared.id} ${subject}`);
  return [...byValue.values()]
    .map((own) => ({ first: own[0] as Change, last: own.at(-1) as Change }))
    .filter(({ first, last }) => first.before !== last.after && ![first.before, last.after].includes(ABSENT));
}

export function describeChange({ what, declared, part, before, after }: Change, mask: Mask = String): string {
  if (what === "restart") return "it was rebooted";
  if (what === "recabling") return `the link of ${part} went down and came back`;
  return mask(`${declared.title}${part ? ` of ${part}` : ""} went from ${before} to ${after}`);
}
