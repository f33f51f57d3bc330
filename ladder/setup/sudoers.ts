// Every command that runs under sudo, as lines for sudoers. All of them only read.

import { distinct } from "../collections.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import { LABEL_ARGUMENTS } from "../probes/adapter-labels.ts";
import { smartArguments } from "../probes/drives.ts";
import { EVENT_LOG_ARGUMENTS } from "../probes/event-log.ts";
import { COUNTER_OPTIONS } from "../probes/fabric.ts";
import { physicalAdapter } from "../probes/facts.ts";
import { LSPCI_ARGUMENTS } from "../probes/isolation.ts";
import { JOURNAL_ARGUMENTS } from "../probes/kernel-log.ts";
import { DMIDECODE_ARGUMENTS } from "../probes/memory-modules.ts";
import { portsOf } from "../probes/rails.ts";
import { MLXLINK_OPTIONS } from "../probes/signal.ts";
import type { Target } from "../probes/target.ts";

type Allowed = [program: string, args: string];

/** Colons and commas are escaped as sudoers wants. */
const ALWAYS: Allowed[] = [
  ["cat", "ROOT/sys/class/dmi/id/product_serial"],
  ...["mc info", ...EVENT_LOG_ARGUMENTS].map((words): Allowed => ["ipmitool", words]),
  ["dmidecode", DMIDECODE_ARGUMENTS],
  ...["nvme[0-9]", "nvme[0-9][0-9]"].map((drive): Allowed => ["nvme", smartArguments(drive)]),
  ["smpquery", "-C * -P * -D nodeinfo 0\\,*"],
  ["smpquery", "-C * -P * -D nodedesc 0\\,*"],
  ["lldpctl", "-f json"],
  ...[LSPCI_ARGUMENTS, LABEL_ARGUMENTS].map((words): Allowed => ["lspci", words.replaceAll(":", "\\:")]),
  ["journalctl", JOURNAL_ARGUMENTS],
  ["dmesg", '""'],
  ["nvidia-imex-ctl", "-N"],
];

const LID_LENGTHS = [1, 2, 3, 4, 5];

/** These programs can also write, and a `*` would let any option in. So each digit has a pattern of its own. */
function ofTheNetwork({ plan, rails }: Target): Allowed[] {
  const ports = portsOf(rails);
  const addresses = distinct(
    ports.map((port) => (port.physical ?? port).pci.replace(/[0-9a-f]/g, "[0-9a-f]").replaceAll(":", "\\:")),
  );
  const adapters = distinct(
    ports.map((port) => `-C ${physicalAdapter(port).replace(/(?<=_\d*)\d/g, "[0-9]")} -P ${port.number}`),
  );
  const ofLinks = addresses.flatMap((address) =>
    ["mlxlink", "mstlink"].map((name): Allowed => [name, `-d ${address} ${MLXLINK_OPTIONS}`]),
  );
  const ofFabric = adapters.flatMap((through): Allowed[] => [
    ["ibnetdiscover", through],
    ["sminfo", through],
    ["ibqueryerrors", `${through} ${COUNTER_OPTIONS}`],
    ...LID_LENGTHS.map((length): Allowed => ["vendstat", `${through} -N ${"[0-9]".repeat(length)}`]),
  ]);
  return [...(plan.links ? ofLinks : []), ...(plan.fabric ? ofFabric : [])];
}

/** Shell text that prints the user, the root folder, and where each of the programs is. */
export function pathsScript(target: Target): string {
  const names = distinct([...ALWAYS, ...ofTheNetwork(target)].map(([name]) => name));
  return `id -un; echo "$LADDER_ROOT"; for name in ${names.join(" ")}; do command -v $name; done`;
}

/** `paths` is what `pathsScript` printed. */
export function sudoersLines(target: Target, paths: string): string {
  const [user, root = "", ...found] = paths.split("\n");
  const allowed = [...ALWAYS, ...ofTheNetwork(target)].flatMap(([name, args]) => {
    const path = target.facts.tools[name as ToolName]?.path ?? found.find((one) => one.endsWith(`/${name}`));
    return path ? `${user} ALL=(root) NOPASSWD: ${path} ${args.replace(/^ROOT/, root)}` : [];
  });
  return ["Add these lines to /etc/sudoers.d/gpu-ladder:", ...allowed].join("\n");
}
