// What a note is about. Its words are never read, so only the command that gave it can tell.

import { cached } from "../collections.ts";
import { InputError } from "../input-error.ts";
import { editsBetween } from "../inventory/edits.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { type Attempt, optionsOf } from "../record/entries.ts";
import type { Moment } from "./check.ts";

export const NOTE_TEXT = "what was found and done";

/** A note as it is stored. The placeholder of a printed command would clear a failure and explain nothing. */
export function noteText(given: string | undefined): string | undefined {
  const text = given?.trim();
  if (
    text
      ?.toLowerCase()
      .match(/[\p{L}\p{N}]+/gu)
      ?.join(" ") === NOTE_TEXT
  )
    throw new InputError(`Put your own words in place of "${NOTE_TEXT}".`);
  return text || undefined;
}

export function noteWords(folder: string, nodes: string[], text = NOTE_TEXT): string[] {
  return ["note", folder, ...(nodes.length ? ["--nodes", toHostlist(nodes)] : []), text];
}

const ABOUT_AN_EDIT = new WeakMap<Attempt, boolean>();

/** A note that comes with an edit of the inventory, and names no nodes, says why it was edited and nothing of a repair. */
export function isOnlyAboutAnEdit(attempt: Attempt, attempts: Attempt[]): boolean {
  const { kind, note, noteNodes, number, plan } = attempt;
  if (!note || noteNodes) return false;
  const before = attempts[number - 2]?.plan ?? plan;
  // --soak changes the plan too, and is no edit.
  const soak = before.soak?.asked === plan.soak?.asked ? before.soak : plan.soak;
  return kind === "review" || cached(ABOUT_AN_EDIT, attempt, () => editsBetween({ ...before, soak }, plan).length > 0);
}

/**
 * Whether the attempt that recorded an edit gives a reason for it, as far as it concerns this node at this gate. The
 * note of a run on other nodes or gates is about a repair there.
 */
export function explainsEdit(attempt: Attempt | undefined, node: string, gate?: string): boolean {
  if (!attempt?.note) return false;
  const gates = optionsOf(attempt).gate?.split(/\s*,\s*/);
  return (attempt.noteNodes?.includes(node) ?? true) && (!gate || !gates || gates.includes(gate));
}

/** The attempts after a failure whose notes are about it. `names` are those of the node that was blamed, and `hosts` those of its job. */
export function notesOn(
  { attempt }: Pick<Moment, "attempt">,
  names: string[],
  hosts: string[],
  attempts: Attempt[],
): Attempt[] {
  return attempts.slice(attempt).filter((later) => {
    const { note, noteNodes } = later;
    if (!note || !noteNodes) return !!note && !names.length && !isOnlyAboutAnEdit(later, attempts);
    const named = new Set(noteNodes);
    // Of a pair, either one may have been at fault. A note on one node of many says nothing of the fabric between them.
    if (!names.length && hosts.length > 2) return hosts.every((host) => named.has(host));
    return (names.length ? names : hosts).some((name) => named.has(name));
  });
}
