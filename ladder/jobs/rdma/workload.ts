import { switchName } from "../../../parsers/ibnetdiscover.ts";
import { parseWriteBandwidth, parseWriteLatency } from "../../../parsers/perftest.ts";
import { firstComplaint, lastLine, lines, sections, Unreadable } from "../../../parsers/text.ts";
import { railCount, type Spec } from "../../inventory/plan.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../../model/events.ts";
import type { Part } from "../../model/subject.ts";
import { portPart } from "../../probes/facts.ts";
import type { Sheet } from "../../probes/sheet.ts";
import type { Target } from "../../probes/target.ts";
import { type JobReader, PART_UNDER_TEST, type Workload } from "../workload.ts";
import { LATENCY_OPTIONS, sharedRails, WRITE_OPTIONS, type WriteTest, writeScript } from "./script.ts";

export const RDMA_RATE = "rdma.rate";
export const RDMA_LATENCY = "rdma.latency";
/** What one rail of one pair carried across the spine. Only those of a whole leaf together are judged. */
const RDMA_FLOW = "rdma.flow";

interface Run {
  host: string;
  rail: number;
  name: string;
  isSender: boolean;
  exitCode: number;
  text: string;
}

/** What perftest says of a failure, in the order in which one causes the next. `isOwn` if the host that says it is at fault. */
const CAUSES = [
  {
    words: /Couldn't allocate MR|failed to create mr|DMA-BUF is not supported/i,
    id: TOOL_FAULT,
    isOwn: true,
    note: "The adapter cannot register this memory. Load nvidia-peermem, or use the open driver with DMA-BUF, and check that `ulimit -l` is unlimited.",
  },
  {
    words: /cu[A-Z]\w+(\(\d*\))? (returned|failed|error)|Couldn't init GPU/,
    id: TOOL_FAULT,
    isOwn: true,
    note: "CUDA failed in perftest. Read the kernel log, and check that perftest was built for this driver.",
  },
  {
    words: /IB device \S+ not found|No IB devices found|Unable to find the Infiniband|state is (Down|Init)/,
    id: TOOL_FAULT,
    isOwn: true,
    note: "perftest cannot use this port. Check its state, /dev/infiniband and the user's right to open it.",
  },
  {
    words: /Couldn't listen to port/,
    id: TOOL_ERROR,
    isOwn: true,
    note: "Another program has this TCP port. End it, or set rdma.port.",
  },
  {
    words: /Failed status \d+|Completion with error|Failed to modify QP|Incompatibility issue with GID/,
    id: TOOL_FAULT,
    isOwn: false,
    note: "The two ports do not reach each other. Check their partitions or addresses, and the routes between their leaves.",
  },
  {
    words: /Couldn't connect to/,
    id: TOOL_ERROR,
    isOwn: false,
    note: "perftest starts over TCP, and that connection failed. Open its ports between the nodes, or set rdma.port or launcher.interface.",
  },
];

const TIMED_OUT = [124, 137];

function addFailure(sheet: Sheet, failed: Run[], part: Part): void {
  for (const { words, id, isOwn, note } of CAUSES) {
    const own = failed.flatMap(({ host, text }) =>
      lines(text)
        .filter((line) => words.test(line))
        .slice(0, 1)
        .map((line) => ({ host, line })),
    );
    for (const { host, line } of isOwn ? own : own.slice(0, 1))
      sheet.add(id, line, { part, node: isOwn ? host : undefined, note, quote: line });
    if (own.length) return;
  }
  const ended = failed.find(({ exitCode }) => !TIMED_OUT.includes(exitCode));
  if (ended)
    sheet.add(
      TOOL_ERROR,
      `exit ${ended.exitCode}: ${firstComplaint(ended.text) ?? lastLine(ended.text) ?? "no output"}`,
      { part },
    );
  else
    sheet.add(TOOL_FAULT, "perftest did not finish", {
      part,
      note: "Nothing arrived, or the other host never started. Check this rail's link and its routes.",
    });
}

/** A rail counts with its slower direction. */
function measureRail(sheet: Sheet, test: WriteTest, check: string, rail: number, runs: Run[]): void {
  const part: Part = { kind: "part", label: `rail ${rail + 1}`, rail };
  const failed = runs.filter(({ exitCode }) => exitCode);
  if (failed.length) {
    addFailure(sheet, failed, part);
    return;
  }
  const sent = (name: string): string[] => runs.flatMap((run) => (run.isSender && run.name === name ? run.text : []));
  try {
    const rates = sent("write").map((text) => parseWriteBandwidth(text).rateGbps);
    if (rates.length < 2) throw new Unreadable("it was not run in both directions");
    const latency = test.withLatency && parseWriteLatency(sent("latency")[0] ?? "");
    sheet.add(check, Math.min(...rates), { part, like: test.id });
    if (latency !== false) sheet.add(RDMA_LATENCY, latency, { part });
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    sheet.add(TOOL_ERROR, error.message, { part });
  }
}

function readerOf(test: WriteTest, check: string, hosts: Target[]): JobReader {
  const runs: Run[] = [];
  return {
    readLog({ name: host }, text) {
      for (const { head, body } of sections(lines(text), /^run (\d+) (\w+) (sent)? exit (\d+)$/))
        runs.push({
          host,
          rail: Number(head[1]),
          name: head[2] ?? "",
          isSender: !!head[3],
          exitCode: Number(head[4]),
          text: body.join("\n"),
        });
    },
    measure(sheet) {
      // A host that was lost explains whatever its partner says.
      for (const rail of sheet.has(TOOL_ERROR) ? [] : sharedRails(hosts))
        measureRail(
          sheet,
          test,
          check,
          rail,
          runs.filter((run) => run.rail === rail),
        );
      for (const { name: node, rails } of test.withLatency ? hosts : [])
        for (const [rail, { port }] of rails.entries())
          if (port?.active)
            sheet.add(PART_UNDER_TEST, switchName(port.leaf?.name ?? ""), {
              node,
              part: { ...portPart(port), rail },
              like: port.leaf?.guid,
            });
    },
  };
}

function workloadOf(test: WriteTest, check: string): Workload {
  const { id, title, memory, withLatency } = test;
  const write = ["ib_write_bw", ...WRITE_OPTIONS, ...(memory === "gpu" ? ["--use_cuda_bus_id=GPU"] : [])].join(" ");
  return {
    ...{ id, title, check, path: "rails" },
    recipe: [id, memory, WRITE_OPTIONS],
    method: () => (withLatency ? `${write}, and ib_write_lat ${LATENCY_OPTIONS.join(" ")}` : write),
    // The search sees to it that every rail of every node is measured.
    expectedCounts: () => ({}),
    scriptOn: (host, hosts) => writeScript(test, host, hosts),
    reader: (hosts) => readerOf(test, check, hosts),
  };
}

export function trialWrite(memory: WriteTest["memory"]): Workload {
  return workloadOf(
    { id: "trial", title: "writes of a few bytes", memory, withLatency: true, isTrial: true },
    RDMA_RATE,
  );
}

/** Within a leaf, across leaves, and to host memory. The last tells GPUDirect from the cable, where a rail is slow. */
export function writeWorkloads(spec: Spec, memory: WriteTest["memory"]): Workload[] {
  if (railCount(spec) === 0) return [];
  return [
    workloadOf({ id: "ports", title: "writes within a leaf", memory, withLatency: true }, RDMA_RATE),
    workloadOf({ id: "uplinks", title: "writes across leaves", memory, withLatency: false }, RDMA_FLOW),
    ...(memory === "gpu"
      ? [
          workloadOf(
            { id: "host-memory", title: "writes to host memory", memory: "host", withLatency: false },
            RDMA_RATE,
          ),
        ]
      : []),
  ];
}
