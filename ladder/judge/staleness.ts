import { cached } from "../collections.ts";
import type { Gate, Setup, Target } from "../gates/gate.ts";
import { recipeOf } from "../gates/ladder.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { Attempt, Entry } from "../record/entries.ts";
import { type Change, type ChangeKind, describeChange } from "./changes.ts";
import type { Judged } from "./check.ts";
import type { Closure } from "./closure.ts";
import type { Exceptions } from "./exceptions.ts";
import { newsFor } from "./later-readings.ts";

/** The gates of its own node that each kind of change makes stale. Hardware changes reach them all. */
const REACH: Record<Exclude<ChangeKind, "hardware">, string[]> = {
  nic: ["firmware", "ibstat", "topo", "nccl-2node", "nccl-unit"],
  bmc: ["firmware", "nvidia-smi"],
  reboot: ["nvidia-smi", "ibstat", "topo", "device-query"],
  link: ["ibstat"],
  settings: ["firmware"],
};

export interface Stale {
  reason: string;
  /** The part that was measured is no longer the same, so not even a failure stands. */
  replaced?: boolean;
  /** It must be measured again, but still shows: the recheck that failed beside it says why. */
  onlyDue?: boolean;
}

export interface Circumstances {
  attempts: Attempt[];
  maxAge: string;
  exceptions: Exceptions;
  /** Each node's surveys and readings of its counters. */
  readings: Map<string, Entry<"survey" | "counters">[]>;
  targets: Map<string, Target>;
  setups: Map<string, Setup>;
  changes: Map<string, Change[]>;
  closures: Map<string, Closure>;
  /** Each node's failures at the gates so far, this one included. */
  failures: Map<string, { gate: string; attempt: number }[]>;
}

/** Tells why a result of this gate no longer counts. A job's result rests on all of its hosts. */
export function stalenessAt(
  gate: Gate,
  { attempts, maxAge, exceptions, readings, targets, setups, changes, closures, failures }: Circumstances,
): (node: string, judged: Judged) => Stale | undefined {
  const lastRun = Date.parse(attempts.findLast(({ kind }) => kind === "run")?.startedAt ?? "");
  const oldest = lastRun - durationSeconds(maxAge) * 1000;
  const recipes = new Map<Setup, string>();

  function throughHost(host: string, { seq, attempt, recipes: then }: Judged): Stale | undefined {
    const change = changes
      .get(host)
      ?.find((one) => one.seq > seq && (one.kind === "hardware" || REACH[one.kind].includes(gate.id)));
    if (change) return { reason: describeChange(change), replaced: true };
    const failure = failures.get(host)?.find((one) => one.attempt > attempt);
    if (failure) return { reason: `${failure.gate} failed since, on attempt ${failure.attempt}` };
    const setup = setups.get(host);
    if (setup && gate.kind !== "closing" && then[host] !== cached(recipes, setup, () => recipeOf(gate, setup))) {
      return { reason: "the gate's program, arguments, environment or rails changed" };
    }
    const target = targets.get(host);
    const news = target && newsFor(gate, target, seq, readings.get(host) ?? [], exceptions);
    if (news) return { reason: `a later reading showed ${news}` };
    // nvidia-smi is among these so that an Xid from the spoiled run is judged, and not taken for the new starting point.
    const { spoiled, counted } = closures.get(host) ?? {};
    if (!spoiled || attempt > spoiled.attempt || !(gate.load || gate.id === "nvidia-smi")) return undefined;
    if (spoiled.how === "missing") return { reason: `no recheck closed the load of attempt ${spoiled.attempt}` };
    if (spoiled.how === "outdone")
      return { reason: `the recheck of attempt ${spoiled.attempt} was not clean, and the later one does not cover it` };
    return {
      reason: `the recheck of attempt ${spoiled.attempt} failed`,
      onlyDue: counted?.attempt === spoiled.attempt,
    };
  }

  // A unit's nodes share one table of recipes, so its hosts are gone through once and not once for each node.
  const throughOthers = new Map<Judged["recipes"], Stale | undefined>();
  return (node, judged) => {
    const own = throughHost(node, judged);
    if (own && !own.onlyDue) return own;
    if (Date.parse(judged.at) < oldest) return { reason: `it is older than ${maxAge}` };
    if (gate.kind !== "group") return own;
    const other = cached(throughOthers, judged.recipes, () => {
      const found = Object.keys(judged.recipes).flatMap((host) => {
        const stale = throughHost(host, judged);
        return stale ? { reason: `it ran with ${host}, where ${stale.reason}`, onlyDue: stale.onlyDue } : [];
      });
      return found.find(({ onlyDue }) => !onlyDue) ?? found[0];
    });
    return other?.onlyDue ? (own ?? other) : (other ?? own);
  };
}
