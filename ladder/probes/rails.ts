import { pciAddress } from "../../parsers/pci.ts";
import { distinct, groupBy, majority, without } from "../collections.ts";
import { numberLimit, railCount, type Spec } from "../inventory/plan.ts";
import type { Part } from "../model/subject.ts";
import { type Facts, type Port, portNames, portPart } from "./facts.ts";

export interface Rail {
  /** As declared or inferred: a PCI address or an adapter name. */
  name: string;
  /** Absent when the node has no such adapter. */
  port?: Port;
}

/** A group's rails, or why they are not known. */
export interface RailChoice {
  names: string[];
  linkLayer: string | null;
  ambiguity?: string;
}

export function railPart({ name, port }: Rail): Part {
  return port ? portPart(port) : { kind: "part", label: name, address: pciAddress(name) ?? undefined };
}

/** The ports of the rails that the node has. */
export function portsOf(rails: Rail[]): Port[] {
  return rails.flatMap(({ port }) => port ?? []);
}

export function findRails(names: string[], facts: Pick<Facts, "ports">): Rail[] {
  return names.map((name) => ({ name, port: facts.ports.find((port) => portNames(port).includes(name)) }));
}

/** On each GPU's PCIe switch, the ports that are closest to it. Storage adapters hang further off, or on another switch. */
function besideGpus({ ports }: Pick<Facts, "ports">, isCandidate: (port: Port) => boolean): Port[] {
  const near = ports.filter((port) => port.nearGpu && isCandidate(port));
  return [...groupBy(near, ({ nearGpu }) => nearGpu?.pci).values()].flatMap((same) => {
    const most = Math.max(...same.map(({ nearGpu }) => nearGpu?.bridges ?? 0));
    return same.filter(({ nearGpu }) => nearGpu?.bridges === most);
  });
}

/** Neither "all ports up" nor "enough ports up" will do: unused ports are down, and storage ports can stand in. */
export function chooseRails(spec: Spec, fleet: Pick<Facts, "ports">[]): RailChoice {
  const ports = fleet.flatMap((facts) => facts.ports);
  const commonLayer = (chosen: Port[]): string | null => {
    const layers = [...groupBy(chosen, (port) => port.linkLayer)].sort((a, b) => b[1].length - a[1].length);
    return spec.linkLayer ?? layers[0]?.[0] ?? null;
  };
  const declared = spec.rails;
  if (declared)
    return {
      names: declared,
      linkLayer: commonLayer(ports.filter((port) => portNames(port).some((name) => declared.includes(name)))),
    };

  const count = railCount(spec);
  const rate = numberLimit(spec, "rail.rate");
  if (count === 0) return { names: [], linkLayer: null };
  if (count === undefined || rate === undefined)
    return { names: [], linkLayer: null, ambiguity: "the profile does not say how many rails there are, or how fast" };

  const fast = ports.filter((port) => port.active && (port.rateGbps ?? 0) >= rate);
  const slots = [...groupBy(ports, (port) => portNames(port)[0])];
  const agreedOn = (fits: (port: Port) => boolean): string[] =>
    slots
      .filter(([, same]) => same.filter(fits).length * 2 >= fleet.length)
      .map(([name]) => name)
      .sort();
  const findings: string[] = [];
  for (const linkLayer of spec.linkLayer ? [spec.linkLayer] : ["InfiniBand", "Ethernet"]) {
    const isRail = (port: Port): boolean => port.linkLayer === linkLayer && port.active && (port.rateGbps ?? 0) >= rate;
    const working = agreedOn(isRail);
    // A rail that is down or slow everywhere is still the same model as the others.
    const models = distinct((working.length ? fast.filter(isRail) : ports).map((port) => port.psid));
    const alike = agreedOn((port) => port.linkLayer === linkLayer && models.includes(port.psid));
    const closest = new Set(fleet.flatMap((facts) => besideGpus(facts, (port) => port.linkLayer === linkLayer)));
    // An adapter that is gone has no vote, so one node's word is enough.
    const placed = slots.flatMap(([name, same]) => (same.some((port) => closest.has(port)) ? name : [])).sort();
    const chosen = slots.filter(([name]) => working.includes(name)).map(([, same]) => same);
    // Among three nodes or more, a port that is up at under half the rate everywhere is no rail that trained low.
    const isForStorage = ({ active, rateGbps }: Port): boolean =>
      fleet.length > 2 && active && (rateGbps ?? 0) * 2 < rate;
    const mayBeRails = agreedOn((port) => !isForStorage(port) && (!placed.length || !!port.nearGpu));
    const suspects = without(alike, working).filter((name) => mayBeRails.includes(name));
    // A fast storage port may stand in for a rail that is gone, dead or slow on all nodes.
    const areOfAKind = placed.length
      ? chosen.every((same) => same.some(({ nearGpu }) => nearGpu))
      : distinct(chosen.map((same) => majority(same.map(({ psid }) => psid))?.value ?? same[0]?.psid)).length === 1;
    if (working.length === count && areOfAKind && !suspects.length) return { names: working, linkLayer };
    if (working.length < count && alike.length === count) return { names: alike, linkLayer };
    if (placed.length === count) return { names: placed, linkLayer };
    const beside = placed.length ? `, ${placed.length} of them beside a GPU` : "";
    findings.push(`${working.length} active ${linkLayer} ports of ${rate} Gb/s among ${alike.length} alike${beside}`);
    if (working.length) break;
  }
  return {
    names: [],
    linkLayer: null,
    ambiguity: `${count} rails were ordered, and the nodes have ${findings.join(", and ")}`,
  };
}

export const DECLARE_RAILS = "List the compute adapters under `rails` in the inventory, by PCI address or name.";
