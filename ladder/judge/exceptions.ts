import { pciAddress } from "../../parsers/pci.ts";
import { groupBy } from "../collections.ts";
import { UNWAIVABLE } from "../gates/catalogue.ts";
import type { Plan, Skip } from "../inventory/plan.ts";
import type { Waiver } from "../inventory/schema.ts";
import { changedId } from "../model/measurement.ts";
import { isFabricPart } from "../model/subject.ts";
import { DECLARED } from "../probes/catalogue.ts";
import type { Check } from "./check.ts";

export function hasExpired({ expires }: Waiver, now: Date): boolean {
  return expires < now.toISOString().slice(0, 10);
}

/** By whole words, so that mlx5_1 does not cover mlx5_10. A GPU's address covers the pairs that it is in. */
function namesPart(written: string, part: string | null): boolean {
  const spaced = (text: string): string =>
    ` ${text
      .toLowerCase()
      .replace(/[(),\s]+/g, " ")
      .trim()} `;
  const wanted = spaced(pciAddress(written) ?? written);
  // A finding that lists several parts is covered only as a whole.
  return (part ?? "").split(", ").every((one) => spaced(one).includes(wanted)) || spaced(part ?? "") === wanted;
}

function covers({ check: id, part, worst }: Waiver, check: Check): boolean {
  // A value that drifts is another one after the load, and is the same fault.
  const isOfTheCheck = id === check.check || (changedId(id) === check.check && !!DECLARED.get(id)?.drifts);
  if (!isOfTheCheck || (part !== undefined && !namesPart(part, check.part))) return false;
  if (worst === undefined) return true;
  return (
    typeof check.observed === "number" && (check.sense === "max" ? check.observed <= worst : check.observed >= worst)
  );
}

/** The inventory's skips and waivers, as they stand on a given day. */
export class Exceptions {
  private readonly waivers: Map<string, Waiver[]>;
  private readonly skips: (Skip & { only?: Set<string> })[];
  /** How many waivers have not expired, which tells one day's exceptions under a plan from another's. */
  readonly inForce: number;

  constructor({ waivers, skip }: Pick<Plan, "waivers" | "skip">, now: Date) {
    const unexpired = waivers.filter((waiver) => !hasExpired(waiver, now));
    this.waivers = groupBy(unexpired, ({ node = "" }) => node);
    this.inForce = unexpired.length;
    this.skips = skip.map((one) => ({ ...one, only: one.nodes && new Set(one.nodes) }));
  }

  /** The reason, if the whole gate is skipped on this node. */
  gateSkip(gate: string, node: string): string | undefined {
    return this.skips.find((skip) => skip.gate === gate && !skip.check && (skip.only?.has(node) ?? true))?.reason;
  }

  /** Whether a check is skipped on all of these nodes. A skip also covers recheck's second look at the same value. */
  skipsCheck(gate: string, check: string, nodes: string[]): boolean {
    return this.skips.some(
      ({ only, ...skip }) =>
        ((skip.check === check && (skip.gate ?? gate) === gate) || changedId(skip.check ?? "") === check) &&
        (!only || nodes.every((node) => only.has(node))),
    );
  }

  skipsAnyCheckOn(node: string): boolean {
    return this.skips.some(({ check, only }) => check && (only?.has(node) ?? true));
  }

  /** Only a failure can be waived: what was not measured stays so. */
  waive(check: Check): Check {
    if (check.outcome !== "fail" || UNWAIVABLE.includes(check.check) || !(check.node || isFabricPart(check.subject)))
      return check;
    const waiver = this.waivers.get(check.node ?? "")?.find((candidate) => covers(candidate, check));
    return waiver ? { ...check, waiver } : check;
  }
}
