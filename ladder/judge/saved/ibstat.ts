// Saved output does not say which ports are the rails, so they are told by model, link layer and rate.

import { type IbPort, parseIbstat } from "../../../parsers/ibstat.ts";
import { groupBy, without } from "../../collections.ts";
import { numberLimit, railCount, type Spec } from "../../inventory/plan.ts";
import { atLeast, type Rule, unknownLimit } from "../../model/rule.ts";
import { withPort } from "../../probes/facts.ts";
import { railStates } from "../../probes/ibstat.ts";
import type { Rail } from "../../probes/rails.ts";
import type { Sheet } from "../../probes/sheet.ts";
import { measureSaved } from "./probes.ts";

const COUNT = "rail.count";
const DOWN = "rail.like-port";

function nameOf({ ca, port }: IbPort): string {
  return withPort(ca, { number: port });
}

function listed(ports: IbPort[]): string {
  return ports.map((port) => `${nameOf(port)} (${isActive(port) ? `${port.rateGbps} Gb/s` : port.state})`).join(", ");
}

function isActive({ state }: IbPort): boolean {
  return state === "Active";
}

function asRail(listed: IbPort): Rail {
  const { ca: adapter, port: number, rateGbps, linkLayer } = listed;
  return {
    name: nameOf(listed),
    port: { pci: "", adapter, number, psid: null, active: isActive(listed), rateGbps, linkLayer },
  };
}

/** The ports of one model and link layer that come closest to the order. */
function likePorts(ports: IbPort[], works: (port: IbPort) => boolean, due: number): IbPort[] {
  const score = (some: IbPort[]): number =>
    Math.min(some.filter(works).length, due || 99) * 100 + (some[0]?.linkLayer === "InfiniBand" ? 50 : 0) + some.length;
  const kinds = [...groupBy(ports, ({ caType, linkLayer }) => `${caType} ${linkLayer}`).values()];
  return kinds.sort((a, b) => score(b) - score(a))[0] ?? [];
}

export function measureSavedIbstat(sheet: Sheet, text: string, spec: Spec | undefined): void {
  // An smi device is the management port of an adapter that is listed too.
  const ports = parseIbstat(text).ports.filter(({ ca }) => !/^smi/.test(ca));
  const rate = (spec && numberLimit(spec, "rail.rate")) ?? 0;
  const due = (spec && railCount(spec)) ?? 0;
  const works = (port: IbPort): boolean => isActive(port) && port.rateGbps >= rate;
  const alike = likePorts(ports, works, due);
  const working = alike.filter(works);
  const down = alike.filter((port) => !isActive(port));
  // A link that trains low mostly has half its rate. A slower port is more likely one for storage.
  const halved = alike.filter((port) => isActive(port) && !works(port) && port.rateGbps * 2 >= rate);
  const lacking = Math.max(0, due - working.length);
  const blamed = [down, [...down, ...halved], halved].find(({ length }) => length === lacking) ?? [];
  const rest = without(alike, [...working, ...blamed]);
  const suspects = blamed.length ? rest.filter((port) => !isActive(port) || halved.includes(port)) : rest;
  // With no order to go by, only a port that is half up is surely wrong.
  const rails = due
    ? [...working, ...blamed]
    : ports.filter((port) => isActive(port) || port.physicalState === "LinkUp");
  measureSaved(railStates, ports, sheet, spec, rails.map(asRail));
  const note = suspects.length ? `Which ports are rails is not known. Look at ${listed(suspects)}.` : undefined;
  sheet.add(COUNT, working.length, { note: lacking ? note : undefined });
  for (const port of due && !lacking ? down : [])
    sheet.add(DOWN, `${port.state}/${port.physicalState}`, {
      part: nameOf(port),
      like: working.length > due ? "spare" : undefined,
    });
}

export function savedIbstatRules(spec: Spec): Rule[] {
  const due = railCount(spec);
  const remedy =
    "If this port is a rail, a storage port has been counted in its place. `ladder run` tells them apart by PCI topology.";
  return [
    {
      id: COUNT,
      title: "Like ports that are active at the rate",
      limit: due === undefined ? unknownLimit("min") : atLeast(due, undefined, spec.limits[COUNT]?.source ?? ""),
      remedy: "Find the rails that are down, slow or missing.",
    },
    {
      id: DOWN,
      title: "A port like the rails is not active",
      limit: {
        text: "an unused port",
        origin: "ibstat does not say which ports are rails",
        // More working ports than rails prove that other ports are as fast, so the count proves nothing.
        judge: ({ like }) => ({ met: like ? "unjudged" : "warn", remedy }),
      },
      remedy,
    },
  ];
}
