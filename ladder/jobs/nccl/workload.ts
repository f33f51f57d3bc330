import { type NcclHostLog, type NcclLog, parseNcclLog } from "../../../parsers/nccl-log.ts";
import { shortName } from "../../../parsers/text.ts";
import { CORRUPTION, TOOL_ERROR } from "../../model/events.ts";
import { endingProblem, exitProblem } from "../../probes/sheet.ts";
import type { Target } from "../../probes/target.ts";
import { exportLines, quote } from "../../remote/shell.ts";
import { gpuForRail } from "../nearest-gpu.ts";
import type { Described, JobReader, NamedHost, Ranks } from "../workload.ts";
import { addFailure, addWarnings } from "./read-failure.ts";
import { addPathEvidence, railsUnderTest } from "./read-network.ts";
import { addTable } from "./read-run.ts";
import { commandLine, type NcclTest, testArguments, testEnv } from "./tests.ts";

/**
 * Defines `offer NAME VALUE`, which sets a variable of NCCL's unless the site has: the site's own choices are part of what
 * is tested. It is asked where the rank runs, since a container has files of its own.
 */
const OFFER = `site=; for file in "$LADDER_ROOT/etc/nccl.conf" "\${NCCL_CONF_FILE:-$HOME/.nccl.conf}"; do
  [ -r "$file" ] && while read -r line || [ -n "$line" ]; do site="$site|\${line%%=*}|"; done <"$file"
done
offer() { case $site in *"|$1|"*) ;; *) eval "export $1=\\"\\\${$1-\\$2}\\"" ;; esac; }`;

/** On Grace a GPU reaches its adapter through the processor. NCCL before 2.27 uses GPUDirect there only if told to. */
const ON_GRACE = ["offer NCCL_NET_GDR_C2C 1", "offer NCCL_NET_GDR_LEVEL PHB"];

function hostSettings(test: NcclTest, host: Target): string[] {
  const rails = railsUnderTest(host, test).map(({ adapter, number }) => `${adapter}:${number}`);
  const chosen = `=${rails.join(",")}`;
  return [
    ...exportLines({
      ...(test.onlyRail !== undefined && {
        NCCL_TESTS_DEVICE: String(gpuForRail(host, railsUnderTest(host, test)[0], test.onlyRail)),
      }),
      ...(test.onlyRail !== undefined && rails.length > 0 && { NCCL_IB_HCA: chosen }),
    }),
    // Left to itself, NCCL would also take storage ports.
    ...(rails.length ? [`offer NCCL_IB_HCA ${quote(chosen)}`] : []),
    '[ -z "$LADDER_INTERFACE" ] || offer NCCL_SOCKET_IFNAME "=$LADDER_INTERFACE"',
    ...(host.spec.traits.multiNodeNvlink && test.path === "rails" ? ON_GRACE : []),
    // In a file, the log stays out of the table's rows.
    ...(test.turns ? [] : ['export NCCL_DEBUG_FILE="$folder/%h.%p.log"']),
  ];
}

const HUNG_AT_EXIT =
  "The benchmark finished, and the launcher did not exit. Run again. If it stays with the same hosts, read their kernel logs.";

function readerOf(test: NcclTest, hosts: Target[]): JobReader {
  const collected = new Map<string, NcclHostLog | undefined>();
  const logIn = (log: NcclLog, { facts }: Target): NcclHostLog | undefined => log.hosts.get(shortName(facts.hostname));
  return {
    // A copy, so that the few lines kept do not hold on to the whole text.
    readLog: (host, text) => void collected.set(host.name, structuredClone(logIn(parseNcclLog(text), host))),
    measure(sheet, { ran, named, whyNotLaunched }) {
      const text = `${ran.stdout}\n${ran.stderr}`;
      // Where a rank could not open its log file, NCCL writes to stdout.
      const printed = parseNcclLog(text);
      const logs = hosts.map((host, index) => ({
        ...(named[index] as NamedHost),
        log: collected.get(host.name) ?? logIn(printed, host),
      }));
      const tabled = addTable(sheet, text, test, hosts);
      if (tabled) addWarnings(sheet, logs);
      else addFailure(sheet, ran, logs, whyNotLaunched);
      const finished = sheet.has(test.check);
      if (finished && (ran.ending !== "exit" || ran.exitCode) && !sheet.has(CORRUPTION)) {
        sheet.add(TOOL_ERROR, `after its table, ${endingProblem(ran) ?? exitProblem(ran)}`, {
          part: ran.name,
          note: ran.ending === "deadline" ? HUNG_AT_EXIT : undefined,
        });
      }
      for (const [index, host] of tabled && !finished ? [] : hosts.entries())
        addPathEvidence(sheet, test, host, logs[index]?.log, finished);
    },
  };
}

function expectedCountsOf({ path, check, gpuDirect }: NcclTest, hosts: number): Record<string, number> {
  if (path === "nvlink") return { [check]: 1, "nccl.nvlink-path": hosts };
  return {
    [check]: 1,
    "nccl.transport": hosts,
    "nccl.adapters": hosts,
    "nccl.gpudirect": gpuDirect === "due" ? hosts : 0,
  };
}

export function ncclWorkload(test: NcclTest): Described & Ranks {
  const { id, title, binary, check, path, processesPerHost, interleaved } = test;
  return {
    ...{ id, title, binary, check, path, processesPerHost, interleaved },
    arguments: testArguments(test),
    recipe: [id, testArguments(test), test.env],
    method: (policy) => commandLine(test, policy),
    setUp: (plan, named) => [
      ...exportLines(named && !plan.env.NCCL_SOCKET_IFNAME ? { NCCL_SOCKET_IFNAME: named } : {}),
      ...exportLines(testEnv(test, plan)),
      OFFER,
    ],
    setUpOn: (host) => hostSettings(test, host),
    expectedCounts: (hosts) => expectedCountsOf(test, hosts),
    reader: (hosts) => readerOf(test, hosts),
  };
}
