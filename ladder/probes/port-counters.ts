import { type Files, firstLine, parseFiles } from "../../parsers/files.ts";
import { leadingNumber } from "../../parsers/text.ts";
import { quote } from "../remote/shell.ts";
import { type Port, physicalPort } from "./facts.ts";
import { counter, type Getter, hasRails, type Probe, perRail } from "./probe.ts";
import { portsOf } from "./rails.ts";

/** Each counter with the value at which it sticks. Congestion counters are no damage. */
const LINK_LOSSES = { link_downed: 255, link_error_recovery: 255 };
const RECEIVE_ERRORS = {
  port_rcv_errors: 65_535,
  local_link_integrity_errors: 15,
  excessive_buffer_overrun_errors: 15,
};
const SYMBOL_ERRORS = { symbol_error: 65_535 };

/** A virtual function does not count its link's errors. */
function countersFolder(port: Port): string {
  return `${physicalPort(port).replace(":", "/ports/")}/counters`;
}

function sumOf(stuckAt: Record<string, number>): Getter<Files> {
  return (files, { rails }) =>
    perRail(rails, (port) => {
      const counts = Object.keys(stuckAt).map((name) => ({
        name,
        count: leadingNumber(firstLine(files, `${countersFolder(port)}/${name}`)),
      }));
      const stuck = counts.find(({ name, count }) => count === stuckAt[name]);
      const known = counts.flatMap(({ count }) => count ?? []);
      const value = known.length ? known.reduce((a, b) => a + b) : null;
      return stuck ? { value, atMaximum: true, note: `${stuck.name} is stuck at its maximum` } : { value };
    });
}

/** Only the rails' are read: on an NVSwitch bridge, reading them writes errors to the kernel log. */
export const portCounters: Probe<Files> = {
  name: "port counters",
  area: "nic",
  applies: hasRails,
  needsFacts: true,
  script({ rails }) {
    const files = Object.keys({ ...LINK_LOSSES, ...RECEIVE_ERRORS, ...SYMBOL_ERRORS }).map((name) => `"$at/${name}"`);
    const folders = portsOf(rails).map((port) => quote(countersFolder(port)));
    return `cd "$LADDER_ROOT/sys/class/infiniband" || exit 0
for at in ${folders.join(" ")}; do set -- "$@" ${files.join(" ")}; done
grep -sH '' "$@" /dev/null; exit 0`;
  },
  parse: parseFiles,
  measurements: {
    "rail.link-losses": counter("Link losses on a rail", sumOf(LINK_LOSSES), { recabling: "link losses" }),
    "rail.receive-errors": counter("Receive errors on a rail", sumOf(RECEIVE_ERRORS), { recabling: "errors" }),
    "rail.symbol-errors": counter("Symbol errors on a rail", sumOf(SYMBOL_ERRORS), { recabling: "errors" }),
  },
};
