import { type LinkReport, parseMlxlink, type Sensor } from "../../parsers/mlxlink.ts";
import { quote } from "../remote/shell.ts";
import { type ByRail, ofEachRail, onEachRail, parseByRail } from "./by-rail.ts";
import {
  counter,
  type Found,
  type Getter,
  hasLinksGate,
  identity,
  isBareMetal,
  onBareMetal,
  type Probe,
  state,
} from "./probe.ts";
import { tool } from "./target.ts";

/** None of these clears a counter or touches the port. */
export const MLXLINK_OPTIONS = "-m -c --json";

/** The value of a sensor or a version that this kind of cable or link does not have. */
export const NOT_FITTED = "not fitted";

export const SECTION_LEFT_OUT = "mlxlink left this section out";

type Reports = ByRail<LinkReport>;

function fromEach(section: "hasModule" | "hasCounters", get: (report: LinkReport) => Found): Getter<Reports> {
  return onBareMetal((all, { rails }) =>
    ofEachRail(all, rails, (report, port) =>
      report[section]
        ? get({ ...report, rateGbps: report.rateGbps ?? port.rateGbps })
        : { value: null, note: report.complaint ?? SECTION_LEFT_OUT },
    ),
  );
}

/** The lane that is nearest to an end of the module's range, or furthest beyond one. Of light, the weakest unless one is too strong. */
function sensor(pick: (report: LinkReport) => Sensor | null, worst: "low" | "high"): Getter<Reports> {
  return fromEach("hasModule", (report) => {
    const { values = [], range } = pick(report) ?? {};
    // An active cable that does not say whether it is optical has no light to judge if it gives none.
    if (!range)
      return report.isOptical ? { value: null, note: "the module gives no value, or no range" } : { value: NOT_FITTED };
    if (worst === "low" && report.isOptical === false) return { value: NOT_FITTED };
    const [least, most] = [Math.min(...values), Math.max(...values)];
    return { value: most > range[1] || (worst === "high" && least >= range[0]) ? most : least, range };
  });
}

function errorRate(pick: (report: LinkReport) => number | null): Getter<Reports> {
  return fromEach("hasCounters", (report) => ({ value: pick(report) }));
}

/** From HDR on, InfiniBand repeats what FEC could not repair, and counts a symbol error only for what is still wrong. */
function hasSymbolCount({ symbolErrors, symbolBer }: LinkReport): boolean {
  return symbolErrors !== null || symbolBer !== null;
}

function ofSymbols(get: Getter<Reports>): Getter<Reports> {
  return (all, node) =>
    [...all.values()].some((one) => "parsed" in one && hasSymbolCount(one.parsed)) ? get(all, node) : undefined;
}

const average = { compared: "between runs", drifts: true } as const;
const errors = { recabling: "errors" } as const;

export const signal: Probe<Reports> = {
  name: "mlxlink",
  area: "nic",
  applies: (node) => hasLinksGate(node) && isBareMetal(node),
  needsFacts: true,
  script(node) {
    const program = tool(node, node.facts.tools.mstlink && !node.facts.tools.mlxlink ? "mstlink" : "mlxlink");
    return onEachRail(
      node.rails,
      (port) => `$SUDO ${program} -d ${quote((port.physical ?? port).pci)} ${MLXLINK_OPTIONS}`,
    );
  },
  parse: (text) => parseByRail(text, parseMlxlink),
  measurements: {
    // Both ports of a twin module, and the ends of a split cable, have one serial.
    "module.serial": identity(
      "Module serial",
      fromEach("hasModule", ({ serial }) => ({ value: serial })),
      { sharedSerial: true },
    ),
    "module.part-number": identity(
      "Module part number",
      fromEach("hasModule", ({ partNumber }) => ({ value: partNumber })),
    ),
    "module.firmware": identity(
      "Module firmware",
      fromEach("hasModule", ({ firmware, partNumber }) => ({
        value: firmware ?? NOT_FITTED,
        like: partNumber ?? "no part number",
      })),
    ),
    "module.temperature": state(
      "Module temperature",
      sensor(({ temperatureC }) => temperatureC, "high"),
      { unit: "C", drifts: true },
    ),
    "module.received-light": state(
      "Received light",
      sensor(({ receivedDbm }) => receivedDbm, "low"),
      { unit: "dBm", drifts: true },
    ),
    "module.sent-light": state(
      "Sent light",
      sensor(({ sentDbm }) => sentDbm, "low"),
      { unit: "dBm", drifts: true },
    ),
    "link.raw-ber": state(
      "Raw bit error rate",
      errorRate(({ rawBer }) => rawBer),
      { drifts: true },
    ),
    "link.effective-ber": state(
      "Effective bit error rate",
      errorRate(({ effectiveBer }) => effectiveBer),
      average,
    ),
    "link.symbol-ber": state("Symbol error rate", ofSymbols(errorRate(({ symbolBer }) => symbolBer)), average),
    "link.effective-errors": counter(
      "Errors that FEC could not repair",
      fromEach("hasCounters", (report) => ({
        value: report.effectiveErrors,
        link: { rateGbps: report.rateGbps ?? 0, ...(hasSymbolCount(report) && { isCorrected: true }) },
      })),
      errors,
    ),
    "link.symbol-errors": counter(
      "Symbol errors on a link",
      ofSymbols(
        fromEach("hasCounters", ({ symbolErrors, rateGbps }) => ({
          value: symbolErrors,
          link: { rateGbps: rateGbps ?? 0 },
        })),
      ),
      errors,
    ),
  },
};
