// nvidia-smi is sampled on the node while a load runs, and only a summary of each GPU leaves it.

import { pciAddress } from "../../../parsers/pci.ts";
import { lines } from "../../../parsers/text.ts";
import { loadImageOf } from "../../inventory/plan.ts";
import { COOL_MARGIN_C } from "../../probes/slowdown.ts";
import { type Target, tool } from "../../probes/target.ts";

/** One GPU during one load. The means are over its busy samples. Null is what the driver does not give. */
export interface Summary {
  busySeconds: number;
  /** The longest time without a sample, from the load's start to its end. */
  gapSeconds: number;
  utilisation: number | null;
  hottestC: number | null;
  memoryHottestC: number | null;
  powerW: number | null;
  clockMHz: number | null;
  pcieGen: number | null;
  pcieWidth: number | null;
  cappedSeconds: number | null;
  slowedSeconds: number | null;
  correctedEcc: number | null;
  uncorrectedEcc: number | null;
}

export interface Telemetry {
  /** By PCI address. */
  gpus: Map<string, Summary>;
  /** The first sample of each kind on each GPU. They are printed at once, so a load that is cut off has them too. */
  slowdowns: { pci: string; reason: string; afterSeconds: number }[];
}

/** By the name that the summary knows it by. Of several spellings, the first that the driver offers is taken. */
const FIELDS = {
  utilisation: ["utilization.gpu"],
  reasons: ["clocks_event_reasons.active", "clocks_throttle_reasons.active"],
  temperature: ["temperature.gpu"],
  margin: ["temperature.gpu.tlimit"],
  memory: ["temperature.memory"],
  power: ["power.draw"],
  clock: ["clocks.sm"],
  gen: ["pcie.link.gen.gpucurrent", "pcie.link.gen.current"],
  width: ["pcie.link.width.current"],
  corrected: ["ecc.errors.corrected.volatile.total"],
  uncorrected: ["ecc.errors.uncorrected.volatile.total"],
};

export const BUSY_PERCENT = 50;
export const LONGEST_GAP_SECONDS = 30;

const PREFIX = "telemetry ";

/**
 * For any awk, so bits are taken from the hex digits. A link takes a moment to leave its idle speed, so it counts from a
 * GPU's second busy sample in a row, and so does its time.
 */
const SUMMARISE = String.raw`
function clock(text,  part, step) {
  split(text, part, /[ :]/); day = part[2] * 3600 + part[3] * 60 + part[4]
  step = begun++ ? day - lastDay : 0; lastDay = day
  if (step < -43200) step += 86400
  return now += step < -2 ? 0 : step
}
function has(name) { return (name in column) && $column[name] ~ /^-?[0-9]/ }
function read(name) { return $column[name] + 0 }
function digit(back) { return index("123456789abcdef", tolower(substr($column["reasons"], length($column["reasons"]) - back, 1))) }
function bit(value, which) { return int(value / which) % 2 }
function most(name) { if (has(name) && (!((gpu, name) in kept) || read(name) > kept[gpu, name])) kept[gpu, name] = read(name) }
function least(name) { if (has(name) && (!((gpu, name) in kept) || read(name) < kept[gpu, name])) kept[gpu, name] = read(name) }
function mean(name) { if (has(name)) kept[gpu, name] += (read(name) - kept[gpu, name]) / ++count[gpu, name] }
function growth(name) { if (has(name)) { if (!((gpu, name) in first)) first[gpu, name] = read(name); kept[gpu, name] = read(name) - first[gpu, name] } }
function slowed(reason) {
  if (!told[gpu, reason]++) { printf "${PREFIX}{\"pci\":\"%s\",\"reason\":\"%s\",\"afterSeconds\":%d}\n", gpu, reason, now; fflush() }
  return 1
}
function shown(key, name) { return sprintf(",\"%s\":%s", key, (gpu, name) in kept ? sprintf("%.1f", kept[gpu, name]) : "null") }
BEGIN { FS = ", "; width = split(names, name, ",") + 2; for (at in name) column[name[at]] = at + 2 }
!/^[0-9]+\/[0-9]+\/[0-9]+ [0-9:.]+(,|$)/ { if (NF && ++others <= 20) print; next }
NF == 1 { clock($1) }
NF == width && $2 ~ /^[0-9A-Fa-f:.]+$/ && has("utilisation") {
  gpu = $2; step = clock($1) - last[gpu]; last[gpu] = now
  if (step > gap[gpu]) gap[gpu] = step
  if (step > ${LONGEST_GAP_SECONDS} || step < 0) step = 0
  isBusy = read("utilisation") >= ${BUSY_PERCENT}
  if (isBusy) { mean("power"); mean("clock") }
  if (isBusy && wasBusy[gpu]) { busy[gpu] += step; least("gen"); least("width") }
  wasBusy[gpu] = isBusy
  mean("utilisation"); most("temperature"); most("memory"); growth("corrected"); growth("uncorrected")
  if (!has("reasons")) next
  low = digit(0); high = digit(1); isSlowed = 0
  if (bit(high, 4)) isSlowed = slowed("hardware thermal slowdown")
  if (bit(high, 8)) isSlowed = slowed("power brake")
  if (bit(low, 8) && !isSlowed) isSlowed = slowed("hardware slowdown")
  isOnlyCapped = bit(low, 4) && has("margin") && read("margin") >= ${COOL_MARGIN_C}
  if (bit(high, 2) && !isOnlyCapped && !isSlowed) isSlowed = slowed("software thermal slowdown")
  kept[gpu, "capped"] += bit(low, 4) * step; kept[gpu, "slowed"] += isSlowed * step
}
END {
  for (gpu in last) {
    if (now - last[gpu] > gap[gpu]) gap[gpu] = now - last[gpu]
    printf "${PREFIX}{\"pci\":\"%s\",\"busySeconds\":%.1f,\"gapSeconds\":%.1f", gpu, busy[gpu], gap[gpu]
    printf "%s%s%s", shown("utilisation", "utilisation"), shown("hottestC", "temperature"), shown("memoryHottestC", "memory")
    printf "%s%s%s%s", shown("powerW", "power"), shown("clockMHz", "clock"), shown("pcieGen", "gen"), shown("pcieWidth", "width")
    printf "%s%s", shown("cappedSeconds", "capped"), shown("slowedSeconds", "slowed")
    printf "%s%s}\n", shown("correctedEcc", "corrected"), shown("uncorrectedEcc", "uncorrected")
  }
}`;

/**
 * DCGM burns in its engine, and dcgmi needs a moment after TERM to call that off. So the shells around a load wait for it,
 * and the filters behind it pass on its last words.
 */
export const OUTLAST_TERM = "trap : TERM";

export function untilItsInputEnds(filter: string): string {
  return `(trap '' TERM; exec ${filter})`;
}

/** Shell text that runs `load` with its output on stdout, and leaves the summary on stderr. One unknown field would spoil the whole query. */
export function withTelemetry(node: Target, load: string, seconds: number): string {
  // In an image it is where the runtime puts it, and not where the host has it.
  const smi = loadImageOf(node.plan) ? "nvidia-smi" : tool(node, "nvidia-smi");
  return `offered=$(${smi} --help-query-gpu) fields= names=
take() {
  name=$1; shift
  for field; do case $offered in *\\"$field\\"*) fields=$fields,$field names=$names,$name; return ;; esac; done
}
${Object.entries(FIELDS)
  .map(([name, spellings]) => `take ${name} ${spellings.join(" ")}`)
  .join("; ")}
stamp() { echo; TZ=UTC0 date '+%Y/%m/%d %H:%M:%S'; }
exec 4>&1; ${OUTLAST_TERM}
{
  ${OUTLAST_TERM}; stamp
  TZ=UTC0 ${smi} --query-gpu=timestamp,pci.bus_id$fields --format=csv,noheader,nounits -lms ${Math.min(1000, seconds * 100)} 2>&1 &
  sampler=$!
  {
${load}
  } >&4
  kill $sampler; wait $sampler; stamp
} 2>/dev/null | ${untilItsInputEnds(`awk -v names="\${names#,}" '${SUMMARISE}'`)} >&2`;
}

export function readTelemetry(stderr: string): Telemetry {
  const rows = lines(stderr)
    .filter((line) => /^telemetry \{.*\}$/.test(line))
    .map((line) => JSON.parse(line.slice(PREFIX.length)))
    .map((row) => ({ ...row, pci: pciAddress(row.pci) }));
  return {
    gpus: new Map(rows.filter(({ reason }) => !reason).map(({ pci, ...summary }) => [pci, summary])),
    slowdowns: rows.filter(({ reason }) => reason),
  };
}
