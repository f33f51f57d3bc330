import { pciAddress } from "../../parsers/pci.ts";
import { cached } from "../collections.ts";
import { UNWAIVABLE } from "../gates/catalogue.ts";
import { expandHostlist } from "../inventory/hostlist.ts";
import type { Plan, Skip } from "../inventory/plan.ts";
import type { Waiver } from "../inventory/schemas/inventory.ts";
import { changedId } from "../model/measurement.ts";
import { isFabricPart } from "../model/subject.ts";
import { DECLARED } from "../probes/catalogue.ts";
import type { Check } from "./check.ts";
import { type Before, isWaivedWith, mayBeWaivedWith } from "./consequences.ts";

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

function isNoWorseThan({ worst }: Waiver, { observed, sense }: Check): boolean {
  return (
    worst === undefined || (typeof observed === "number" && (sense === "max" ? observed <= worst : observed >= worst))
  );
}

function covers(waiver: Waiver, check: Check): boolean {
  const { check: id, part, observed } = waiver;
  if (observed && !observed.includes(String(check.observed))) return false;
  // A value that drifts is another one after the load, and is the same fault.
  const isOfTheCheck = id === check.check || (changedId(id) === check.check && !!DECLARED.get(id)?.drifts);
  return isOfTheCheck && (part === undefined || namesPart(part, check.part)) && isNoWorseThan(waiver, check);
}

/** Only a failure can be waived: what was not measured stays so. */
export function isWaivable(check: Check): boolean {
  return check.outcome === "fail" && !UNWAIVABLE.includes(check.check) && !!(check.node || isFabricPart(check.subject));
}

/** The inventory's skips and waivers, as they stand on a given day. */
export class Exceptions {
  private readonly waivers: Map<string, Waiver[]>;
  private readonly skips: (Skip & { only?: Set<string> })[];
  /** How many waivers have not expired, which tells one day's exceptions under a plan from another's. */
  readonly inForce: number;

  constructor({ waivers, skip }: Pick<Plan, "waivers" | "skip">, now: Date) {
    const unexpired = waivers.filter((waiver) => !hasExpired(waiver, now));
    this.waivers = new Map();
    for (const waiver of unexpired)
      for (const node of waiver.node ? expandHostlist(waiver.node) : [""])
        cached(this.waivers, node, () => []).push(waiver);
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

  /** By a waiver of the check itself. */
  waive(check: Check): Check {
    const waiver = isWaivable(check) && this.waivers.get(check.node ?? "")?.find((one) => covers(one, check));
    return waiver ? { ...check, waiver } : check;
  }

  /** The checks of one result. A failure is also waived with its cause, among these or at an earlier gate, while that fails. */
  waiveAll(checks: Check[], before: (node: string) => Before | undefined): Check[] {
    if (!this.inForce) return checks;
    const own = checks.map((check) => this.waive(check));
    return own.map((effect) => {
      const waivers = effect.node && !effect.waiver && isWaivable(effect) ? this.waivers.get(effect.node) : undefined;
      const waiver = waivers?.find((one) => {
        const then = mayBeWaivedWith(one.check, effect) && before(effect.node as string);
        if (!then) return false;
        const causes = [...own, ...then.failuresOf(one.check)].filter(
          (cause) => cause.node === effect.node && cause.outcome === "fail" && covers(one, cause),
        );
        return causes.some(
          (cause) => isWaivedWith(cause, effect, then) && (!isAlike(cause, effect) || isNoWorseThan(one, effect)),
        );
      });
      return waiver ? { ...effect, waiver } : effect;
    });
  }
}

/** Whether one `worst` speaks of both, as of a copy's two directions. */
export function isAlike(cause: Check, effect: Check): boolean {
  return cause.gate === effect.gate && !!cause.unit && cause.unit === effect.unit;
}
