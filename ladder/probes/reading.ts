import { durationSeconds } from "../inventory/duration.ts";
import { loadImageOf, nodeNamed } from "../inventory/plan.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import { type Evidence, unsent } from "../remote/batch.ts";
import type { Command } from "../remote/batch-script.ts";
import type { ConnectError, Connection } from "../remote/connection.ts";
import { type Turns, takingTurns } from "../remote/turns.ts";
import { bmc } from "./bmc.ts";
import { PROBES } from "./catalogue.ts";
import type { Facts } from "./facts.ts";
import { host } from "./host.ts";
import { offer } from "./offer.ts";
import { type Asked, measureWith, type Probe, parseWith, type ReadNode } from "./probe.ts";
import { type NodeAccess, runOn } from "./run-on.ts";
import { gpuQuery, query, type Target } from "./target.ts";
import { tools } from "./tools.ts";

/** One batch of a reading, parsed. Its measurements may still wait for the rails of the node's group. */
export interface Answers {
  probes: Probe[];
  parsed: Map<Probe, unknown>;
  /** Why a probe gave nothing or not all, or why the node could not be reached. */
  troubles: Measurement[];
}

export function probesFor(node: Asked, among: Probe[] = PROBES): Probe[] {
  return among.filter((probe) => probe.applies?.(node) ?? true);
}

export function probeCommands(probes: Probe[], node: Target): Command[] {
  return probes.flatMap(({ name, script, gpu, place }) =>
    script ? { ...(gpu ? gpuQuery : query)(node, name, script(node) || ":"), place } : [],
  );
}

/** Reads a node's BMC by the way that leads to the node. */
async function askBmc({ plan, cluster }: NodeAccess, name: string, signal: AbortSignal): Promise<Evidence> {
  const reach: Connection["reach"] = async (address, port) =>
    (await cluster.connect(name, { signal })).reach(address, port);
  const access = nodeNamed(plan, name)?.bmc;
  const { readFirmwareInventory } = await import("../remote/redfish.ts");
  return readFirmwareInventory(access ?? {}, reach, durationSeconds(plan.deadlines.query), signal);
}

async function askScheduler({ cluster }: NodeAccess, name: string, signal: AbortSignal): Promise<Evidence> {
  const asked = { name: offer.name, script: "the resources that the node offers to jobs", seconds: 0 };
  return cluster.offer(name, signal).then(
    (offered) => ({ ...unsent(asked), ending: "exit", exitCode: 0, stdout: JSON.stringify(offered, null, 2) }),
    (error: ConnectError) => unsent(asked, error),
  );
}

/**
 * Limits how many nodes are read at once, because each node's output waits in memory until its batch ends. 128 are
 * enough to keep the controller busy.
 */
export function turnsAtReading({ stop }: NodeAccess): Turns {
  return takingTurns(128, 30_000, stop);
}

/** Runs probes on a node in one round trip. `keep` is given their output, which is let go of afterwards. */
export async function ask(
  access: NodeAccess,
  node: Target,
  probes: Probe[],
  signal: AbortSignal,
  keep: (evidence: Evidence[]) => void,
  inTurn: Turns = (work) => work(),
): Promise<Answers> {
  // The BMC goes first: it is slow, and every node's far longer output would have to wait for it in memory.
  const redfish = probes.includes(bmc) ? [await askBmc(access, node.name, signal)] : [];
  const offered = probes.includes(offer) ? [askScheduler(access, node.name, signal)] : [];
  const commands = probeCommands(probes, node);
  const sheet = await inTurn(() => runOn(access, node, commands, signal));
  const parsed = new Map<Probe, unknown>();
  if (!sheet.evidence.length) return { probes: [], parsed, troubles: sheet.measurements };
  // Without its load image, a node can still be read.
  const isOfHost = (at: number): boolean => !commands[at]?.place || !loadImageOf(node.plan);
  const lost = sheet.evidence.find(({ ending }, at) => ending === "connection-lost" && isOfHost(at));
  sheet.evidence.push(...redfish, ...(await Promise.all(offered)));
  keep(sheet.evidence);
  if (lost) {
    sheet.read(lost.name, () => {});
    return { probes: [], parsed, troubles: sheet.measurements };
  }
  // A copy, so that the few words kept do not hold on to the whole text.
  for (const probe of probes) parsed.set(probe, structuredClone(parseWith(probe, sheet, node.spec)));
  return { probes, parsed, troubles: structuredClone(sheet.measurements) };
}

/**
 * The answers of several batches as one, in the order of `probes`. If a batch was lost, each of its probes gets that
 * error.
 */
export function mergedAnswers(probes: Probe[], parts: Answers[]): Answers {
  const all = new Map(parts.flatMap(({ parsed }) => [...parsed]));
  const [loss] = parts.flatMap((part) => (part.probes.length ? [] : part.troubles));
  const ofLost = probes.flatMap((probe) => (loss && !all.has(probe) ? { ...loss, from: probe.name } : []));
  return {
    probes,
    parsed: new Map(probes.map((probe) => [probe, all.get(probe)])),
    troubles: [...parts.flatMap((part) => (part.probes.length ? part.troubles : [])), ...ofLost],
  };
}

function withAnswers(node: Target, answers: Answers[]): ReadNode {
  const parsed = new Map(answers.flatMap((some) => [...some.parsed]));
  return { ...node, parsed: <Parsed>(probe: Probe<Parsed>) => parsed.get(probe) as Parsed | undefined };
}

export function factsFrom(node: Target, answers: Answers): Facts {
  const known = withAnswers({ ...node, facts: { ...node.facts } }, [answers]);
  for (const [probe, parsed] of answers.parsed)
    if (parsed !== undefined) Object.assign(known.facts, probe.facts?.(parsed, known));
  return known.facts;
}

export function readingOf(node: Target, ...answers: Answers[]): Reading {
  const known = withAnswers(node, answers);
  const probes = answers.flatMap((some) => some.probes);
  const measured = probes.flatMap((probe) => {
    const parsed = known.parsed(probe);
    return parsed === undefined ? [] : measureWith(probe, parsed, known);
  });
  return {
    probes: probes.map(({ name }) => name),
    measurements: [...answers.flatMap(({ troubles }) => troubles), ...measured],
  };
}

/** A node that did not answer these cannot be addressed. */
export function whyUnreached({ probes, troubles }: Answers): Measurement[] {
  return probes.length ? troubles.filter(({ from }) => from === host.name || from === tools.name) : troubles;
}
