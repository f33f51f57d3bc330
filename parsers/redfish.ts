import { asArray, asObject, asText, embeddedJson } from "./json.ts";
import { unreadable } from "./text.ts";

export interface RedfishPage {
  links: string[];
  declaredCount: number | null;
  nextLink: string | null;
}

export interface RedfishFirmware {
  id: string;
  name: string | null;
  version: string | null;
  health: string | null;
  state: string | null;
  updateable: boolean;
}

export function parseRedfishPage(text: string): RedfishPage {
  const page = embeddedJson(text, /\{/, "a Redfish collection");
  if (!Array.isArray(page.Members)) throw unreadable("a Redfish collection", text);
  const count = page["Members@odata.count"];
  return {
    links: asArray(page.Members).flatMap((member) => asText(asObject(member)["@odata.id"]) ?? []),
    declaredCount: typeof count === "number" ? count : null,
    nextLink: asText(page["Members@odata.nextLink"]),
  };
}

export function parseRedfishFirmware(text: string): RedfishFirmware {
  const member = embeddedJson(text, /\{/, "a Redfish firmware entry");
  const id = asText(member.Id);
  if (!id) throw unreadable("a Redfish firmware entry", text);
  const status = asObject(member.Status);
  return {
    id,
    name: asText(member.Name),
    version: asText(member.Version)?.trim() || null,
    health: asText(status.Health),
    state: asText(status.State),
    updateable: member.Updateable !== false,
  };
}

export function parseRedfishSerial(text: string): string | null {
  return asText(embeddedJson(text, /\{/, "a Redfish system").SerialNumber)?.trim() || null;
}

/** Roll-back, golden and staged images are listed beside the running one. Dell's `Current-` repeats `Installed-`. */
export function isSpareImage(id: string): boolean {
  return /^(Previous|Available|Current)-|^(Backup|Golden|Staging|Capsule)_|-(Pending|Backup)$/i.test(id);
}

/** A name for the part that survives an upgrade: Dell's ids hold the version, and HPE's are bare numbers. */
export function firmwarePart({ id, name }: RedfishFirmware): string {
  if (/^\d+$/.test(id)) return name ?? id;
  return /^Installed-.*?__(.+)$/.exec(id)?.[1] ?? id;
}

export function isAbsent({ version, state }: RedfishFirmware): boolean {
  return state === "Absent" || version === null || /^(not (present|installed)|n\/?a)$/i.test(version);
}

/** Begins the line of evidence that says what the BMC manages. */
export const MANAGES = "manages ";

export interface Managed {
  address: string;
  systems: number;
  serial: string | null;
}
