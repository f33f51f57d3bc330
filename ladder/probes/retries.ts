import { type Files, firstLine, parseFiles } from "../../parsers/files.ts";
import { leadingNumber } from "../../parsers/text.ts";
import { quoteAll } from "../remote/shell.ts";
import { type Port, portPart } from "./facts.ts";
import { counter, hasLinksGate, type Probe } from "./probe.ts";
import { portsOf } from "./rails.ts";

/** They show that packets were lost somewhere on the path, also between switches that no host can see. */
const RETRIES = ["packet_seq_err", "local_ack_timeout_err", "implied_nak_seq_err", "rnr_nak_retry_err"];

function filesOf({ adapter, number }: Port): string[] {
  return RETRIES.map((name) => `${adapter}/ports/${number}/hw_counters/${name}`);
}

export const retries: Probe<Files> = {
  name: "retries",
  area: "nic",
  applies: hasLinksGate,
  needsFacts: true,
  script: ({ rails }) =>
    `cd "$LADDER_ROOT/sys/class/infiniband" && grep -sH '' ${quoteAll(portsOf(rails).flatMap(filesOf))} /dev/null; exit 0`,
  parse: parseFiles,
  measurements: {
    "rail.retries": counter(
      "Packets sent again on a rail",
      (files, { rails }) =>
        portsOf(rails).flatMap((port) => {
          const counts = filesOf(port).flatMap((path) => leadingNumber(firstLine(files, path)) ?? []);
          return counts.length ? { value: counts.reduce((a, b) => a + b), part: portPart(port) } : [];
        }),
      { compared: "under load", occasional: true },
    ),
  },
};
