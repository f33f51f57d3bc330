import { type NcclHostLog, type NetChannel, transportOf } from "../../../parsers/nccl-log.ts";
import { distinct, without } from "../../collections.ts";
import { type Port, portLabel, portPart } from "../../probes/facts.ts";
import type { Sheet } from "../../probes/sheet.ts";
import type { Target } from "../../probes/target.ts";
import { PART_UNDER_TEST } from "../workload.ts";
import type { NcclTest } from "./tests.ts";

export function railsUnderTest({ rails }: Target, { onlyRail }: NcclTest): Port[] {
  return rails.flatMap(({ port }, position) => (port && (onlyRail ?? position) === position ? port : []));
}

const NO_CHANNELS = "NCCL's log shows no channel over the network";

/** The channels that carry the job. Those to SHARP count only where there are no others. */
export function channelsOf(log: NcclHostLog | undefined): NetChannel[] {
  const between = log?.channels.filter(({ collNet }) => !collNet) ?? [];
  return between.length ? between : (log?.channels ?? []);
}

/** NCCL lists an adapter's Data Direct path as a device of its own, NAME_dma. */
export function adaptersUsed(log: NcclHostLog): string[] {
  return sorted(
    channelsOf(log)
      .flatMap(({ adapters }) => adapters ?? [])
      .map((name) => name.replace(/_dma$/, "")),
  );
}

function sorted(names: string[]): string[] {
  return distinct(names).sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
}

/** A failed job may have got no further than choosing a network, and then only a choice of sockets is evidence. */
export function addTransport(
  sheet: Sheet,
  node: string,
  log: NcclHostLog | undefined,
  finished: boolean,
  gdrIsDue = true,
): void {
  const about = { node, from: `log of ${node}` };
  const channels = channelsOf(log);
  const provider = log?.provider ?? null;
  const sockets = log?.networks.filter((network) => transportOf(network, provider) === "socket") ?? [];
  const networks = distinct([...channels.map(({ network }) => network), ...sockets]);
  if (!networks.length) {
    if (finished) sheet.add("nccl.transport", null, { ...about, note: NO_CHANNELS });
    return;
  }
  const shown =
    channels.find(({ network }) => sockets.includes(network))?.line ??
    (sockets.length ? `Using network ${sockets[0]}` : channels[0]?.line);
  sheet.add("nccl.transport", networks.join(", "), { ...about, like: provider ?? undefined, quote: shown });
  if (sockets.length || !gdrIsDue) return;
  const staged = channels.filter(({ gdr }) => !gdr);
  sheet.add("nccl.gpudirect", staged.length, { ...about, quote: (staged[0] ?? channels[0])?.line });
}

/** Seven rails of eight give 87%, which a floor would pass. So the adapters on the channel lines must be the rails. */
function addAdapters(sheet: Sheet, host: Target, log: NcclHostLog, rails: Port[], mayLeaveSome: boolean): void {
  const about = { node: host.name, from: `log of ${host.name}` };
  if (channelsOf(log).some(({ adapters }) => !adapters) || !rails.length) {
    sheet.add("nccl.adapters", null, {
      ...about,
      note: rails.length ? "this plugin's log does not name its adapters" : "the rails are not known",
    });
    return;
  }
  const used = adaptersUsed(log);
  const wanted = mayLeaveSome ? rails.filter(({ adapter }) => used.includes(adapter)) : rails;
  const due = sorted((wanted.length ? wanted : rails).map(({ adapter }) => adapter));
  const odd = [...wanted.filter(({ adapter }) => !used.includes(adapter)).map(portLabel), ...without(used, due)];
  sheet.add("nccl.adapters", used.join(" "), { ...about, due: due.join(" "), part: odd.join(", ") || undefined });
}

/** By default NCCL uses GPUDirect only between a GPU and an adapter on one PCIe switch. */
export function canGpuDirect({ plan, facts }: Target, rail: Port): boolean {
  const level = [`NCCL_NET_GDR_LEVEL=${plan.nccl.env.NCCL_NET_GDR_LEVEL}`, ...facts.ncclSettings];
  return !!rail.nearGpu || level.some((setting) => /^NCCL_NET_GDR_LEVEL=(PHB|SYS|[3-9])/.test(setting));
}

/** What one host's log proves about the path that its traffic took. */
export function addPathEvidence(
  sheet: Sheet,
  test: NcclTest,
  host: Target,
  log: NcclHostLog | undefined,
  finished: boolean,
): void {
  if (test.path === "nvlink") {
    const path = log?.channels.length ? "the network" : log?.localPaths.includes("P2P/MNNVL") ? "P2P/MNNVL" : null;
    if (finished)
      sheet.add("nccl.nvlink-path", path, {
        node: host.name,
        from: `log of ${host.name}`,
        quote: log?.channels[0]?.line,
      });
    return;
  }
  const rails = railsUnderTest(host, test);
  if (test.onlyRail !== undefined)
    for (const rail of rails) sheet.add(PART_UNDER_TEST, portLabel(rail), { node: host.name, part: portPart(rail) });
  const gdrIsDue =
    test.gpuDirect === "where possible" ? rails.every((rail) => canGpuDirect(host, rail)) : test.gpuDirect === "due";
  addTransport(sheet, host.name, log, finished, gdrIsDue);
  const overRdma =
    log?.channels.length && !log.networks.some((network) => transportOf(network, log.provider) === "socket");
  if (finished && log && overRdma) addAdapters(sheet, host, log, rails, !!test.mayLeaveRails);
}
