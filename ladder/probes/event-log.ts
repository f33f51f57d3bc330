import { type BmcEvent, type EventLog, parseEventLog } from "../../parsers/event-log.ts";
import { groupBy } from "../collections.ts";
import { NO_EVENT } from "../model/measurement.ts";
import { event, type Found, isBareMetal, type Probe } from "./probe.ts";

export const BMC_EVENT = "bmc.event";
export const EVENT_LOG_ARGUMENTS = ["sel elist", "sel time get"];

/** An IPMI event has no severity, so it is told by the words that the specification gives it. */
const DAMAGE =
  /Uncorrectable|IERR|Thermal Trip|(?<!non-?)Fatal|PCI [PS]ERR|^Parity$|Scrub Failed|Memory Device Disabled|Critical Overtemperature|Drive Fault|hardware failure|FRB\d|critical stop|Unrecoverable|Bus Timeout|FRU failure|^Disabled$/i;
const CONDITION =
  /^(Upper (Critical|Non-recoverable) going high|Lower (Critical|Non-recoverable) going low|Transition to (Critical|Non-recoverable)|Failure detected|Config(uration)? Error|Redundancy Lost|Non-Redundant: Insufficient|Fault Status)|AC lost|AC out-of-range/i;
const FORETASTE = /Correctable|Predictive|Throttled|Bus Degraded|Redundancy Degraded/i;

/** Some sensors end a condition by asserting its opposite. */
const RECOVERY = /^(Fully Redundant|Transition to OK)/;

function gravityOf({ what, mayBeOlder }: BmcEvent, isOver: boolean): Found["gravity"] {
  if (DAMAGE.test(what)) return mayBeOlder ? "past" : "fault";
  if (CONDITION.test(what)) return isOver || mayBeOlder ? "past" : "fault";
  return FORETASTE.test(what) ? "minor" : undefined;
}

/** Each event once. Its quote is its last line, whose number shows a later reading whether it happened again. */
function eventsIn({ sinceBoot, isFull }: EventLog): Found[] {
  const bySensor = groupBy(sinceBoot, ({ sensor }) => sensor);
  const found = [...groupBy(sinceBoot, ({ sensor, what }) => `${sensor} ${what}`).values()].flatMap((same) => {
    const raised = same.findLast(({ asserted }) => asserted);
    if (!raised) return [];
    const later = bySensor
      .get(raised.sensor)
      ?.findLast((one) => one === raised || (one.asserted && RECOVERY.test(one.what)));
    const gravity = gravityOf(raised, raised !== same.at(-1) || later !== raised);
    return gravity ? { value: raised.what, part: raised.sensor, quote: raised.line, gravity } : [];
  });
  const note = "It records nothing more. Save it, and clear it with `ipmitool sel clear`.";
  const full: Found[] = isFull ? [{ value: "the log is full", gravity: "minor", note }] : [];
  return found.length || isFull ? [...found, ...full] : [{ value: NO_EVENT }];
}

export const eventLog: Probe<EventLog> = {
  name: "event log",
  area: "bmc",
  applies: isBareMetal,
  adds: "The BMC's event log",
  script: () =>
    // ipmitool prints local time, which jumps twice a year.
    [
      "export TZ=UTC0",
      ...EVENT_LOG_ARGUMENTS.map((words) => `$SUDO ipmitool ${words}`),
      'cat "$LADDER_ROOT/proc/uptime"',
    ].join(" && "),
  parse: parseEventLog,
  measurements: { [BMC_EVENT]: event("Event in the BMC's log", eventsIn) },
};
