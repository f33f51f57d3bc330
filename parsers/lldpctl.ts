import { asObject, asText, embeddedJson, type Json } from "./json.ts";
import type { Neighbour } from "./smpquery.ts";
import { leadingNumber } from "./text.ts";

/** lldpd prints one item as itself and several as a list. */
function listOf(value: unknown): Json[] {
  return [value ?? []].flat().map(asObject);
}

function neighbourOf({ chassis, port }: Json): Neighbour | [] {
  const box = asObject(chassis);
  // A switch that has a name is listed under it.
  const [name, named] = asText(asObject(box.id).type) ? [undefined, box] : (Object.entries(box)[0] ?? []);
  const { id, capability } = asObject(named);
  const { id: portId, descr, mfs } = asObject(port);
  const guid = asText(asObject(id).value);
  const portName = (asObject(portId).type === "mac" && asText(descr)) || asText(asObject(portId).value);
  if (!guid || !portName) return [];
  const roles = listOf(capability).flatMap(({ type, enabled }) => (enabled ? type : []));
  return {
    guid,
    name: name ?? guid,
    port: portName,
    ...(roles.includes("Station") && roles.length === 1 && { isAdapter: true as const }),
    frameBytes: leadingNumber(asText(mfs)) ?? undefined,
  };
}

/** `lldpctl -f json`: all that each interface has heard. */
export function parseLldp(text: string): Map<string, Neighbour[]> {
  const { lldp } = embeddedJson(text, /\{\s*"lldp"/, "lldpctl's neighbours");
  const heard = new Map<string, Neighbour[]>();
  for (const [name, entry] of listOf(asObject(lldp).interface).flatMap(Object.entries))
    heard.set(name, (heard.get(name) ?? []).concat(neighbourOf(asObject(entry))));
  return heard;
}
