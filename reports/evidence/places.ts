// Where each measurement stands in its tool's output: in which part's stretch, and in which field. A value by itself
// proves nothing, since "8" or "Disabled" is on dozens of lines. Where the place is not known, no line is marked.

import type { Check } from "../../ladder/judge/check.ts";
import { measuredId } from "../../ladder/model/rule.ts";
import type { Part } from "../../ladder/model/subject.ts";
import { pciAddress, pciAddressesIn } from "../../parsers/pci.ts";

/** A text must be in the line. */
type Needle = string | RegExp | ((line: string) => boolean);

/** From the first line that matches, up to the next that ends it. */
type Stretch = [from: Needle, until: RegExp];

interface Place {
  /** Each inside the one before. */
  within?: Stretch[];
  line: Needle;
  /** If several lines match, none is taken. */
  isAlone?: true;
}

/** What a check is about, in the spellings of the tools. */
interface About {
  check: Check;
  value: string;
  address: string;
  /** Of an adapter or a drive: `mlx5_4`. Of a GPU: its index. */
  name: string;
  port: number;
  lines: string[];
}

type Locate = (about: About) => Place | undefined;

function hasNumber(value: string): Needle {
  return (line) => (line.match(/\d+\.\d+/g) ?? []).some((number) => Math.abs(Number(number) - Number(value)) < 0.006);
}

function startsWith(text: string): Needle {
  return (line) => line.trimStart().startsWith(text);
}

function field(line: Needle, ...within: Stretch[]): Locate {
  return () => ({ line, within });
}

function inGpu(line: RegExp, block?: string): Locate {
  return ({ address }) => ({
    within: [
      [(text) => pciAddress(/<gpu id="(.+?)"/.exec(text)?.[1] ?? "") === address, /<\/gpu>/],
      ...(block ? [[`<${block}>`, new RegExp(`</${block}>`)] as Stretch] : []),
    ],
    line,
  });
}

function inIbstat(line: RegExp): Locate {
  return ({ name, port }) => ({
    within: [
      [`CA '${name}'`, /^CA/],
      [`Port ${port}:`, /Port \d+:/],
    ],
    line,
  });
}

function inMlxlink(title: string): Locate {
  return ({ address, port }) => ({ within: [[`rail ${address}:${port}`, /^rail /]], line: `"${title}` });
}

function inNvlink(line: (value: string) => Needle): Locate {
  return ({ name, value }) => ({ within: [[startsWith(`GPU ${name}:`), /^GPU \d+:/]], line: line(value) });
}

function inPeerMatrix(heading: RegExp): Locate {
  return ({ value }) => ({ within: [[heading, /Matrix|CPU/]], line: hasNumber(value) });
}

function inPerftest(run: string): Locate {
  return ({ check: { subject }, value }) => {
    const rail = subject?.kind === "part" ? subject.rail : undefined;
    return { within: [[startsWith(`run ${rail} ${run} sent`), /^run /]], line: hasNumber(value) };
  };
}

function ofDrive(file: string): Locate {
  return ({ name }) => ({ line: startsWith(`class/nvme/${name}/${file}:`) });
}

function inDriveLog(key: string): Locate {
  return ({ name }) => ({ within: [[(line) => line === `drive ${name}`, /^drive /]], line: key });
}

/** A sum is marked in those of its counters that have counted. */
function inPortCounters(names: RegExp): Locate {
  return ({ name, port }) => ({
    line: (line) => line.startsWith(`${name}/ports/${port}/`) && names.test(line) && !line.endsWith(":0"),
  });
}

/** The narrowest link may be any on the way to the device. */
function onTheWay(file: string, isIt: (read: number, value: number) => boolean): Locate {
  return ({ address, value, lines }) => {
    const links = pciAddressesIn(lines.find((line) => line.startsWith(`${address}/path:`)) ?? address);
    const isLink = (line: string): boolean => links.some((link) => line.startsWith(`${link}/${file}:`));
    return { line: (line) => isLink(line) && isIt(Number.parseFloat(line.split(":").at(-1) ?? ""), Number(value)) };
  };
}

const narrowest = onTheWay("current_link_width", (width, value) => width === value);

const farEnd: Locate = ({ name, port }) => ({
  within: [[`port ${name}:${port}`, /^port /]],
  line: /^(Guid|LocalPort|Node Description):/,
});

const rowOfGpu: Locate = ({ name }) => ({ line: new RegExp(`^\\s*GPU${name}\\s+(?!GPU)`) });

const behindTheBmc: Locate = ({ check }) => ({ line: `"${check.part?.replace(/ #\d+$/, "")}"` });

/** ibnetdiscover lists a switch, and below it each port that has a link. */
const inTheScan: Locate = ({ check: { subject } }) => {
  const end = subject?.kind === "switch" ? subject.guid : subject?.kind === "link" ? subject.ends[0] : "";
  const [guid, port] = end.replace(/^0x/, "").split(":");
  const head = (line: string): boolean => line.startsWith("Switch") && line.includes(`S-${guid}`);
  return port ? { within: [[head, /^(Switch|Ca)/]], line: startsWith(`[${port}]`) } : { line: head };
};

const PLACES: Record<string, Locate> = {
  "host.boot-id": field("boot_id:"),
  "bios.version": field("/bios_version:"),
  "kernel.version": field(/^kernel:/),
  "os.version": field("PRETTY_NAME="),
  "driver.version": field("NVRM version:"),
  "driver.flavour": field("NVRM version:"),
  "nccl.settings": field(/^nccl:/),
  "nccl.version": field("libnccl.so"),
  "cudnn.version": field("libcudnn.so"),
  "bmc.version": field(/^Firmware Revision|^\s+0x\w\w$/),
  "nvswitch.firmware": ({ address }) => ({ line: `${address}/information:BIOS Version` }),
  "nic.firmware": ({ name }) => ({ line: startsWith(`${name}/fw_ver:`) }),
  "redfish.version": behindTheBmc,
  "redfish.health": behindTheBmc,

  "cpu.model": field(/^model name/),
  "cpu.sockets": field(/^sockets:/),
  "cpu.cores": field(/^cores:/),
  "cpu.threads": field(/^threads:/),
  "memory.size": field(/^KiB:/),
  "memory.speed": ({ value }) => ({ line: new RegExp(`Configured \\w+ Speed: ${Number(value)} `) }),
  "memory.modules": ({ check }) => ({
    line: (line) => (check.part ?? "").split(/^lacks |, /).some((slot) => line.trim() === `Locator: ${slot}`),
  }),
  "nvme.model": ofDrive("model"),
  "nvme.firmware": ofDrive("firmware_rev"),
  "nvme.state": ofDrive("state"),
  "nvme.warning": inDriveLog("critical_warning"),
  "nvme.media-errors": inDriveLog("media_errors"),

  "gpu.count": field("<attached_gpus>"),
  "gpu.model": inGpu(/<product_name>/),
  "gpu.memory": inGpu(/<total>/, "fb_memory_usage"),
  "gpu.vbios": inGpu(/<vbios_version>/),
  "gpu.inforom": inGpu(/<img_version>/),
  "gpu.gsp": inGpu(/<gsp_firmware_version>/),
  "gpu.persistence": inGpu(/<persistence_mode>/),
  "gpu.compute-mode": inGpu(/<compute_mode>/),
  "gpu.mig": inGpu(/<(current|pending)_mig>/),
  "gpu.ecc-mode": inGpu(/<(current|pending)_ecc>/),
  "gpu.ecc-errors": inGpu(/uncorrectable\w*>[1-9]/, "volatile"),
  "gpu.corrected-ecc": inGpu(/_correctable>[1-9]/, "volatile"),
  "gpu.memory-repair": inGpu(/<(remapped_row_\w+|\w+_repair_pending|unrepairable_memory|sram_threshold_exceeded)>Yes/),
  "gpu.recovery": inGpu(/<gpu_recovery_action>|<reset_required>Yes/),
  "gpu.pcie-gen": inGpu(/<max_link_gen>/),
  "gpu.pcie-width": inGpu(/<current_link_width>/),
  "gpu.power-limit": inGpu(/<(current_|enforced_)?power_limit>\d/),
  "gpu.temperature-margin": inGpu(/<gpu_temp(_tlimit)?>-?\d/),
  "gpu.slowdown": inGpu(/slowdown>Active/),
  "gpu.slowdown-time": inGpu(/_counters_\w*(therm_slowdown|power_brake)>[1-9]/),
  "fabric.state": inGpu(/<(state|status|summary|bandwidth)>/, "fabric"),
  "fabric.clique": inGpu(/<cliqueId>/),
  "node.busy": inGpu(/<process_name>/),
  "gpu.uplink-width": narrowest,

  "rail.state": inIbstat(/^\s*(State|Physical state):/),
  "rail.rate": inIbstat(/Rate:/),
  "rail.link-layer": inIbstat(/Link layer:/),
  "rail.pcie-width": narrowest,
  "rail.pcie-gen": onTheWay("current_link_speed", (speed, gen) => Math.round(Math.log2(speed)) === gen),
  "rail.leaf": farEnd,
  "rail.cable": farEnd,
  "rail.stray": farEnd,
  "rail.link-losses": inPortCounters(/link_downed|link_error_recovery/),
  "rail.receive-errors": inPortCounters(/port_rcv|integrity|overrun/),
  "rail.symbol-errors": inPortCounters(/symbol_error/),
  "link.raw-ber": inMlxlink("Raw Physical BER"),
  "link.effective-ber": inMlxlink("Effective Physical BER"),
  "link.symbol-ber": inMlxlink("Symbol BER"),
  "link.effective-errors": inMlxlink("Effective Physical Errors"),
  "link.symbol-errors": inMlxlink("Symbol Errors"),
  "module.received-light": inMlxlink("Rx Power Current"),
  "module.sent-light": inMlxlink("Tx Power Current"),
  "module.temperature": inMlxlink("Temperature [C]"),
  "module.firmware": inMlxlink("FW Version"),
  "fabric.uplinks": inTheScan,
  "fabric.link-rate": inTheScan,
  "fabric.cable": inTheScan,

  "nvlink.count": inNvlink(() => /inactive/i),
  "nvlink.rate": inNvlink(hasNumber),
  "nvlink.errors": inNvlink(() => /: [1-9]\d*$/),
  "topo.gpu-path": rowOfGpu,
  "topo.p2p": rowOfGpu,
  "topo.acs": ({ value }) => ({ within: [[startsWith(`${pciAddressesIn(value)[0]} `), /^\S/]], line: "ACSCtl:" }),
  "fabric.process": ({ value }) => ({ line: startsWith(`${value.replace("process ", "")} `) }),
  "cuda.count": field(/^Detected \d+ CUDA/),
  "cuda.peer-access": field(/Peer access from .*: No/),
  "copy.host-to-device": field(/^\s*\d+\s+[\d.]+$/, [/Host to Device Bandwidth/, /Bandwidth,|Result/]),
  "copy.device-to-host": field(/^\s*\d+\s+[\d.]+$/, [/Device to Host Bandwidth/, /Bandwidth,|Result/]),
  "p2p.one-way": inPeerMatrix(/Unidirectional P2P=Enabled/),
  "p2p.two-way": inPeerMatrix(/Bidirectional P2P=Enabled/),
  "p2p.latency": inPeerMatrix(/P2P=Enabled Latency/),
  "rdma.rate": inPerftest("write"),
  "rdma.latency": inPerftest("latency"),
};

export const PLACED_CHECKS: string[] = Object.keys(PLACES);

/** For what has no fixed place: the line that its reader kept, or else the only one that holds so telling a value. */
function byItsWords({ check: { quote, observed, rule }, value }: About): Place | undefined {
  // A host's NCCL log is stored without the prefix that the launcher's has.
  const kept = quote?.replace(/^\S+ (?=Channel)/, "");
  if (kept)
    return { line: (line) => ` ${line} `.includes(kept) && !line.startsWith("#  ") && !/^# nThread/.test(line) };
  if (rule.speaksForItself) return { line: (line) => line.trim().length > 8 && value.includes(line.trim()) };
  if (typeof observed === "number")
    return Number.isInteger(observed) ? undefined : { line: hasNumber(value), isAlone: true };
  return observed && observed.length > 4 ? { line: observed, isAlone: true } : undefined;
}

function isIn(needle: Needle, line: string): boolean {
  return typeof needle === "string"
    ? line.includes(needle)
    : needle instanceof RegExp
      ? needle.test(line)
      : needle(line);
}

function find({ within = [], line, isAlone }: Place, lines: string[]): Marks {
  let [from, until] = [0, lines.length];
  let heading: number | undefined;
  for (const [start, end] of within) {
    const at = lines.findIndex((one, index) => index >= from && index < until && isIn(start, one));
    if (at < 0) return { marked: [] };
    const next = lines.findIndex((one, index) => index > at && index < until && end.test(one));
    [from, until, heading] = [at, next < 0 ? until : next, heading ?? at];
  }
  const marked = lines.flatMap((one, index) => (index >= from && index < until && isIn(line, one) ? index : []));
  return { heading, marked: isAlone && marked.length > 1 ? [] : marked };
}

export interface Marks {
  /** The line that begins the part's stretch. */
  heading?: number;
  marked: number[];
}

/** The lines of one command's output that a check's value was read from. */
export function marksIn(lines: string[], check: Check): Marks {
  const { subject, rule, observed } = check;
  const part: Part | undefined =
    subject?.kind === "pair" ? subject.ends[0] : subject?.kind === "part" ? subject : undefined;
  const [, name = ""] = /^(?:GPU )?([\w-]+)/.exec(part?.label ?? "") ?? [];
  const about = { check, value: String(observed), address: part?.address ?? "", name, port: part?.port ?? 1, lines };
  const id = measuredId(rule);
  const locate = Object.hasOwn(PLACES, id) && check.command !== "nvbandwidth" ? PLACES[id] : byItsWords;
  const place = observed === null ? undefined : locate?.(about);
  return place ? find(place, lines) : { marked: [] };
}
