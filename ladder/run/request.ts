import { ladderOf } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { InputError } from "../input-error.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { selectNodes } from "../inventory/nodes.ts";
import type { Plan } from "../inventory/plan.ts";
import { Exceptions } from "../judge/exceptions.ts";
import { noteText } from "../judge/notes.ts";
import { unitsOf } from "../judge/units.ts";
import type { Attempt } from "../record/entries.ts";
import type { Snapshot } from "../record/snapshot.ts";
import { suggest } from "../wording.ts";

/** The options of `ladder run` that say what to measure. */
export interface RunOptions {
  gate?: string[];
  nodes?: string;
  keepGoing?: boolean;
  all?: boolean;
  note?: string;
  watch?: string;
  soak?: string;
  /** The command that runs it, if that is not `run`. */
  command?: string;
}

export interface Request {
  options: RunOptions;
  /** In the ladder's order. */
  gates: Gate[];
  /** Without the excluded ones. */
  nodes: string[];
  /** Whether gates were named. */
  named: boolean;
  /** Whether results that still count are measured again. */
  again: boolean;
  keepGoing: boolean;
  note?: string;
  watchSeconds?: number;
  /** How far this run takes the soak. It is less than what is owed where --soak is shorter than the inventory's. */
  soakSeconds: number;
  baseline?: Snapshot;
  /** All other nodes may be in service, so none of them is borrowed as a partner. */
  isClosed?: boolean;
  /** The selected nodes that a gate is asked for. A unit is asked for only if all of it is selected, or its gate is named. */
  askedAt(gate: Gate): string[];
}

export function resolveRequest(plan: Plan, options: RunOptions): Request {
  const ladder = ladderOf(plan);
  const ids = ladder.map(({ id }) => id);
  const named = options.gate?.flatMap((list) => list.split(",")).map((id) => id.trim());
  const unknown = named?.find((id) => !ids.includes(id));
  if (unknown !== undefined) throw new InputError(`--gate: "${unknown}" is no gate; ${suggest(unknown, ids)}`);
  const selected = options.nodes === undefined ? plan.nodes : selectNodes(options.nodes, plan.nodes);
  const nodes = selected.filter(({ excluded }) => !excluded).map(({ name }) => name);
  if (!nodes.length)
    throw new InputError(`--nodes: ${toHostlist(selected.map(({ name }) => name))} is excluded in the inventory`);
  const terms = { plan, exceptions: new Exceptions(plan, new Date()) };
  const chosen = new Set(nodes);
  return {
    options,
    gates: ladder.filter(({ id }) => named?.includes(id) ?? true),
    nodes,
    named: !!named,
    again: !!named || !!options.all,
    keepGoing: !!options.keepGoing,
    note: noteText(options.note),
    watchSeconds: options.watch === undefined ? undefined : durationSeconds(options.watch),
    soakSeconds: durationSeconds(options.soak ?? plan.soak?.duration ?? "1s"),
    askedAt(gate) {
      if (named || gate.kind !== "group" || gate.groups !== "units") return nodes;
      const partial = unitsOf(gate, terms).filter(({ members }) => !members.every((node) => chosen.has(node)));
      const leftOut = new Set(partial.flatMap(({ members }) => members));
      return nodes.filter((node) => !leftOut.has(node));
    },
  };
}

/** What the record keeps of a request. Its note is about the nodes that it names. */
export function headOf(
  request: Request,
): Pick<Attempt, "kind" | "note" | "noteNodes" | "request" | "command" | "baseline"> {
  const { note, options, nodes, baseline } = request;
  const noteNodes = note && options.nodes !== undefined ? nodes : undefined;
  return { kind: "run", note, noteNodes, request: describeRequest(request), command: options.command, baseline };
}

function describeRequest({ options, baseline }: Request): string {
  const { gate, nodes, keepGoing, all, watch, soak } = options;
  const words = [
    gate && `--gate ${gate.join()}`,
    nodes && `--nodes ${nodes}`,
    keepGoing && "--keep-going",
    all && "--all",
    watch && `--watch ${watch}`,
    soak && `--soak ${soak}`,
  ];
  return [...words, baseline && `--baseline ${baseline.name}`].filter(Boolean).join(" ");
}
