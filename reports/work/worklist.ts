import { cached, distinct, groupBy } from "../../ladder/collections.ts";
import { expandHostlist, toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { type Cause, causesOf } from "../../ladder/judge/causes.ts";
import { involvedIn, isFailure, needsRepair } from "../../ladder/judge/check.ts";
import { NOTE_TEXT } from "../../ladder/judge/notes.ts";
import { unitsOf } from "../../ladder/judge/units.ts";
import { CORRUPTION, TOOL_ERROR } from "../../ladder/model/events.ts";
import { isDeliberate } from "../../ladder/model/kind.ts";
import { subjectKey } from "../../ladder/model/subject.ts";
import { some } from "../../ladder/wording.ts";
import { noteCommand, runCommand } from "../commands.ts";
import { partLine } from "../finding-groups.ts";
import { type Action, actionFor, escalated } from "./actions.ts";
import { type CableEnds, Cabling } from "./cables.ts";
import { type AssetPart, assetOf, partsOf, placeText } from "./parts.ts";

/** One repair. Where it has several parts, `part`, `slot`, `partNumber` and `serial` list them all. */
export interface Item {
  /** Null for a repair of the fabric, or a failed job that blames no node. Then `hosts` are those that it holds up. */
  node: string | null;
  hosts?: string;
  rack: string | null;
  position: string | null;
  chassisSerial: string | null;
  part: string | null;
  /** What the numbers are printed on: `GPU`, `NIC`, `module`, ... */
  partKind: string | null;
  slot: string | null;
  partNumber: string | null;
  serial: string | null;
  /** The part no longer answers, and its numbers are those that were last read. */
  isGone: boolean;
  cables: CableEnds[];
  kind: Action["kind"];
  action: string;
  gate: string;
  check: string;
  title: string;
  /** What was seen, for each part. */
  found: string[];
  remedy: string;
  /** The command that proves the repair. */
  verify: string;
}

interface Task {
  cause: Cause;
  action: Action;
}

/** An error's part is the program that gave it, and no piece of hardware. */
function inItsOwnWords({ check, part }: Cause): string[] {
  return part && check !== TOOL_ERROR ? [part.replace(/^lacks /, "")] : [];
}

function noteFor({ text }: Action, cause: Cause): string {
  return [`Done: ${text}`, ...inItsOwnWords(cause)].join(", ");
}

/** Hands do these one part at a time. Any other action is done once for a node. */
const BY_HAND: Action["kind"][] = ["reseat", "replace"];

const LEAVE: Action = {
  kind: "investigate",
  text: "Leave the cable, and test again once the others on its leaf are right",
};

class Worklist {
  private readonly cabling: Cabling;
  private readonly notes: Set<string>;

  constructor(private readonly acceptance: Acceptance) {
    this.cabling = new Cabling(acceptance);
    const runs = acceptance.record.attempts.filter(({ kind }) => kind === "run");
    this.notes = new Set(
      runs.flatMap(({ note, noteNodes = [""] }) => (note ? noteNodes.map((node) => `${node} ${note}`) : [])),
    );
  }

  items(): Item[] {
    const tasks = causesOf(this.acceptance)
      .filter(needsRepair)
      .map((cause): Task => {
        const first = actionFor(cause);
        const action = first.kind === "move" && this.cabling.endsOf(cause, true)?.isInPlace ? LEAVE : first;
        const wasTried = this.notes.has(`${cause.node ?? ""} ${noteFor(action, cause)}`);
        return { cause, action: wasTried ? escalated(action, cause) : action };
      });
    const repairs = groupBy(
      tasks,
      ({ cause, action }) =>
        `${cause.node} ${action.text} ${!cause.node || BY_HAND.includes(action.kind) ? subjectKey(cause) : ""}`,
    );
    const order = new Intl.Collator("en", { numeric: true }).compare;
    return [...repairs.values()]
      .map((same) => this.itemOf(same as [Task]))
      .sort(
        (a, b) =>
          Number(!a.node) - Number(!b.node) ||
          Number(!a.rack) - Number(!b.rack) ||
          order(itemPlace(a), itemPlace(b)) ||
          order(a.node ?? a.part ?? "", b.node ?? b.part ?? ""),
      );
  }

  private itemOf(tasks: [Task, ...Task[]]): Item {
    const [{ cause, action }] = tasks;
    const { node, gate, check, title, remedy } = cause;
    const causes = tasks.map((task) => task.cause);
    const asset = node === null ? undefined : assetOf(this.acceptance, node);
    const parts = distinct(asset ? causes.flatMap((one) => partsOf(one, asset)) : []);
    const listed = (of: (part: AssetPart) => string | undefined): string | null =>
      distinct(parts.flatMap((part) => of(part) ?? [])).join(", ") || null;
    const cables = causes.flatMap(
      (one) => this.cabling.endsOf(one, action.kind === "move") ?? this.betweenSwitches(one),
    );
    const moves = cables.flatMap(({ from, due }) => (due ? `${from.replace(`${node} `, "")} to ${due}` : []));
    return {
      node,
      hosts: node ? undefined : toHostlist(involvedIn(cause)),
      rack: asset?.rack ?? null,
      position: asset?.position ?? null,
      chassisSerial: asset?.chassisSerial ?? null,
      part: listed(({ part }) => part) ?? (distinct(causes.flatMap(inItsOwnWords)).join(", ") || null),
      partKind: listed(({ kind }) => kind),
      slot: listed(({ slot }) => slot),
      partNumber: listed(({ partNumber, model }) => partNumber ?? model),
      serial: listed(({ serial, id }) => serial ?? id),
      isGone: parts.some(({ isGone }) => isGone),
      cables,
      kind: action.kind,
      action: moves.length ? `Move ${some(moves, 16)}` : action.text,
      gate,
      check,
      title,
      found: causes.map(partLine),
      remedy,
      verify: this.proofOf(tasks),
    };
  }

  private betweenSwitches({ subject }: Cause): CableEnds | [] {
    const [from, to] = subject?.kind === "link" && !subject.ofNodes ? subject.label.split(" - ") : [];
    return from && to ? { from, to, basis: "read" } : [];
  }

  /**
   * The command that proves a repair. A failed state, counter or speed needs a note as well as a pass. Corruption gets
   * no note, because one would turn it into an exception.
   */
  private proofOf(tasks: [Task, ...Task[]]): string {
    const { gates, history, record } = this.acceptance;
    const [{ cause, action }] = tasks;
    const own = gates.filter(({ gate }) => tasks.some((task) => task.cause.gate === gate.id)).map(({ gate }) => gate);
    const needsNote = tasks.some(
      (task) =>
        task.cause.check !== CORRUPTION &&
        [task.cause, ...task.cause.also].some((one) => isFailure(one) && !isDeliberate(one.rule.kind ?? "state")),
    );
    const note = needsNote ? (action.kind === "investigate" ? NOTE_TEXT : noteFor(action, cause)) : undefined;
    // What the load provoked, and a drop from the baseline, are measured again by a plain run.
    const isPlain = own.some(({ kind }) => kind === "window" || kind === "baseline");
    const unit = own.find((gate) => gate.kind === "group" && gate.groups === "units");
    const nodes = cause.node ? [cause.node] : [];
    const members =
      unit?.kind === "group" &&
      unitsOf(unit, history.terms).find((one) => one.members.includes(cause.node ?? ""))?.members;
    const gate = isPlain ? undefined : own.map(({ id }) => id).join();
    if (!members) return runCommand(record, { gate, nodes: toHostlist(nodes), note });
    // The whole unit must run, and the note is about one of its nodes.
    const first = note ? `${noteCommand(record, nodes, note)} && ` : "";
    return `${first}${runCommand(record, { gate, nodes: toHostlist(members) })}`;
  }
}

const WORKLISTS = new WeakMap<Acceptance, Item[]>();

/** The open repairs, in the order of a walk through the racks. Those of the fabric come last. */
export function worklistOf(acceptance: Acceptance, nodes?: string[]): Item[] {
  const items = cached(WORKLISTS, acceptance, () => new Worklist(acceptance).items());
  const chosen = new Set(nodes);
  return items.filter(
    ({ node, hosts }) => !nodes || (node ? [node] : expandHostlist(hosts ?? "")).some((one) => chosen.has(one)),
  );
}

/** `R07 U12`, or nothing. */
export function itemPlace({ rack, position }: Item): string {
  return placeText({ rack: rack ?? undefined, position: position ?? undefined });
}

/** `slot 5, part number MCX75310AAS-NEAT, serial MT2412X01234` */
export function labelsOf({ partKind, slot, partNumber, serial, isGone }: Item): string {
  const whose = { NIC: "the adapter's ", module: "the optical module's " }[partKind ?? ""] ?? "";
  const numbers = [partNumber && `part number ${partNumber}`, serial && `serial ${serial}`].filter(Boolean).join(", ");
  const labels = [slot?.replace(/^(?!module)/, "slot "), numbers && `${whose}${numbers}`];
  return `${labels.filter(Boolean).join(", ")}${isGone ? " (as last read)" : ""}`;
}
