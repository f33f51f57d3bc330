import { type Files, firstLine, matchPaths, parseFiles } from "../../parsers/files.ts";
import { leadingNumber } from "../../parsers/text.ts";
import type { Port } from "./facts.ts";
import { hasRails, type Probe } from "./probe.ts";

/** A table has 256 entries for each port, and nearly all are zero. */
const PORTS_SCRIPT = `cd "$LADDER_ROOT/sys/class/infiniband" 2>/dev/null || exit 0
for file in $(grep -sl Ethernet */ports/*/link_layer); do
  at=\${file%/*}; adapter=\${at%%/*}
  for gid in $(grep -slv '^\\(0000\\|fe80\\):0000:0000:0000:0000:0000:0000:0000$' "$at"/gids/*); do
    set -- "$@" "$gid" "$at/gid_attrs/types/\${gid##*/}" "$at/gid_attrs/ndevs/\${gid##*/}"
  done
  set -- "$@" "$adapter"/device/net/*/mtu "$adapter"/device/net/*/ecn/roce_[nr]p/enable/* "$adapter/tc/\${at##*/}/traffic_class"
done
grep -sH '' "$@" /dev/null; exit 0`;

export interface Gid {
  index: number;
  family: "IPv4" | "IPv6";
}

/** The addresses that can cross a router, those of IPv4 first. Their indexes differ between hosts, and between hosts and pods. */
export function routableGids(files: Files, { adapter, number }: Port): Gid[] {
  const at = `${adapter}/ports/${number}`;
  const gids = matchPaths(files, /^(.+)\/gids\/(\d+)$/).flatMap(([folder, index]): Gid | [] => {
    const gid = folder === at ? firstLine(files, `${at}/gids/${index}`) : null;
    const isLinkLocal = !gid || /^fe[89ab]|^(0000:){5}ffff:a9fe/.test(gid);
    if (isLinkLocal || !/v2/.test(firstLine(files, `${at}/gid_attrs/types/${index}`) ?? "")) return [];
    return { index: Number(index), family: /^(0000:){5}ffff:/.test(gid) ? "IPv4" : "IPv6" };
  });
  return gids.sort((a, b) => a.family.localeCompare(b.family) || a.index - b.index);
}

/** The adapter's own interface. In switchdev mode its functions' representors are listed beside it. */
export function interfaceOf(files: Files, adapter: string): string | undefined {
  const first = firstLine(files, `${adapter}/ports/1/gid_attrs/ndevs/0`);
  const own = matchPaths(files, /^([^/]+)\/device\/net\/([^/]+)\/mtu$/).flatMap(
    ([of, name]) => (of === adapter && name) || [],
  );
  return own.find((name) => name === first) ?? own[0] ?? first ?? undefined;
}

/** A file of the adapter's own interface. */
export function interfaceSetting(files: Files, adapter: string, file: string): number | null {
  return leadingNumber(firstLine(files, `${adapter}/device/net/${interfaceOf(files, adapter)}/${file}`));
}

/** What sysfs tells of the Ethernet ports. The probes that need it run after it, and declare the measurements. */
export const rocePorts: Probe<Files> = {
  name: "RoCE ports",
  area: "nic",
  applies: hasRails,
  script: () => PORTS_SCRIPT,
  parse: parseFiles,
  measurements: {},
};
