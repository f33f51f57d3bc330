// Saved output of mlxlink, ibnetdiscover and ib_write_bw.

import { parseMlxlink } from "../../../parsers/mlxlink.ts";
import { parseWriteBandwidth } from "../../../parsers/perftest.ts";
import { Unreadable } from "../../../parsers/text.ts";
import type { Spec } from "../../inventory/plan.ts";
import { DEFAULT_POLICY } from "../../inventory/specs.ts";
import { RDMA_RATE } from "../../jobs/rdma/workload.ts";
import type { Measurement } from "../../model/measurement.ts";
import { railAlone } from "../../probes/by-rail.ts";
import { fabricOf, readDiscovery } from "../../probes/fabric.ts";
import type { Port } from "../../probes/facts.ts";
import { Sheet } from "../../probes/sheet.ts";
import { MLXLINK_OPTIONS, SECTION_LEFT_OUT, signal } from "../../probes/signal.ts";
import { Layout } from "../fabric/layout.ts";
import { measureFabric } from "../fabric/measure.ts";
import { UNREAD } from "./outputs.ts";
import { measureSaved } from "./probes.ts";

/** The report does not name its adapter. */
export function measureSavedLink(sheet: Sheet, text: string, spec: Spec | undefined): void {
  const report = parseMlxlink(text);
  const port: Port = { pci: "", adapter: "", number: 1, psid: null, active: true, rateGbps: null, linkLayer: null };
  const own = new Sheet([]);
  measureSaved(signal, railAlone(port, report), own, spec, [{ name: "", port }]);
  const part = report.serial ? `module ${report.serial}` : undefined;
  // People save one section too. Then mlxlink has no complaint.
  const isLeftOut = ({ note }: Measurement): boolean => note === SECTION_LEFT_OUT;
  for (const one of own.measurements.filter((each) => !isLeftOut(each)))
    sheet.measurements.push({ ...one, part, subject: undefined });
  if (own.measurements.some(isLeftOut))
    sheet.add(UNREAD, report.hasModule ? "the error rates" : "the module", {
      note: `Save the output of \`mlxlink -d ADAPTER ${MLXLINK_OPTIONS}\`.`,
    });
  if (report.state) sheet.add("link.state", report.state);
  if (report.state === "Active" && spec) sheet.add("rail.rate", report.rateGbps);
}

export function measureSavedScan(sheet: Sheet, text: string, spec: Spec | undefined): void {
  const fabric = fabricOf(readDiscovery(text));
  for (const one of measureFabric(new Layout(fabric), { ...fabric, reader: "" }, DEFAULT_POLICY, spec, new Map()))
    sheet.measurements.push(one);
}

/** perftest's default. Smaller messages do not fill a link. */
const LEAST_BYTES = 65_535;

export function measureSavedWrite(sheet: Sheet, text: string): void {
  const { device, mtu, linkLayer, showsGpuMemory, isBidirectional, bytes, rateGbps } = parseWriteBandwidth(text);
  if (isBidirectional) throw new Unreadable("a run with -b gives the sum of both directions, which hides the slower");
  if (bytes < LEAST_BYTES) throw new Unreadable(`its largest message has ${bytes} bytes, which do not fill a link`);
  const part = device ?? undefined;
  sheet.add(RDMA_RATE, rateGbps, { part });
  if (linkLayer === "Ethernet" && mtu) sheet.add("roce.mtu", mtu, { part });
  const note =
    "Nothing in it shows GPU memory, so it says nothing of GPUDirect. Save the lines above the table of a run with --use_cuda_bus_id.";
  if (!showsGpuMemory) sheet.add(UNREAD, "the way into the GPU", { note });
}
