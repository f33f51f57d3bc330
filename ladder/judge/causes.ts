import { cached, groupBy } from "../collections.ts";
import { REGRESSION } from "../gates/baseline.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../model/events.ts";
import { STATUSES } from "../model/outcome.ts";
import { subjectKey } from "../model/subject.ts";
import type { Acceptance } from "./acceptance.ts";
import { type Check, isUnread, statusOf } from "./check.ts";
import { type Before, type Build, followsFrom } from "./consequences.ts";

/** One cause: the check that tells it best, and the others that it made fail or left unread. */
export interface Cause extends Check {
  also: Check[];
}

function rank(check: Check): number {
  return STATUSES.indexOf(statusOf(check));
}

/** What one command left unread has one reason: the command's own trouble, or that of the first value. */
function leftUnread(cause: Check, effect: Check): boolean {
  const isOfTheCommand = isUnread(effect) && !!effect.command && cause.command === effect.command;
  const isTrouble = cause.check === TOOL_FAULT || cause.check === TOOL_ERROR;
  return isOfTheCommand && (isTrouble || (isUnread(cause) && cause.remedy === effect.remedy));
}

function standsFor(cause: Check, effect: Check, node: Before): boolean {
  // An open failure is never listed under one that is waived, or is only a warning.
  if (cause === effect || rank(cause) > rank(effect)) return false;
  if (leftUnread(cause, effect)) return true;
  if (statusOf(effect) === "warn" && cause.outcome === "fail" && cause.check === effect.check)
    return subjectKey(cause) === subjectKey(effect);
  if (cause.waiver !== effect.waiver || cause.edits || effect.edits) return false;
  if (effect.check === REGRESSION && cause.rule.kind === "speed" && cause.gate === effect.like) return true;
  return followsFrom(cause, effect, node);
}

function ofOneNode(findings: Check[], build: Build): Map<Check, Check[]> {
  const node = { build, failuresOf: () => findings.filter(({ outcome }) => outcome === "fail") };
  const isDrop = ({ check }: Check): boolean => check === REGRESSION;
  const drops = findings.filter(isDrop).sort((a, b) => Number(b.observed) - Number(a.observed));
  const causes = new Map<Check, Check[]>();
  for (const check of [...findings.filter((one) => !isDrop(one)), ...drops]) {
    const leads = [...causes.keys()];
    const lead = leads.find((one) => standsFor(one, check, node));
    const taken = lead ? [] : leads.filter((one) => standsFor(check, one, node));
    cached(causes, lead ?? check, () => []).push(
      ...(lead ? [check] : taken.flatMap((one) => [one, ...(causes.get(one) ?? [])])),
    );
    for (const one of taken) causes.delete(one);
  }
  return causes;
}

/** Findings as their causes, in the same order. It changes no verdict: it only says what is read together. */
export function toCauses(findings: Check[], buildOf: (node: string) => Build | undefined): Cause[] {
  const causes = new Map<Check, Check[]>();
  for (const [node, own] of groupBy(findings, (check) => check.node)) {
    const build = node !== null && own.length > 1 && buildOf(node);
    for (const [lead, also] of build ? ofOneNode(own, build) : own.map((one): [Check, Check[]] => [one, []]))
      causes.set(lead, also);
  }
  return findings.flatMap((check) => {
    const also = causes.get(check);
    return also ? { ...check, also } : [];
  });
}

const CAUSES = new WeakMap<Check[], Cause[]>();

export function causesOf({ findings, targets }: Pick<Acceptance, "findings" | "targets">): Cause[] {
  return cached(CAUSES, findings, () => toCauses(findings, (node) => targets.get(node)));
}
