// All-reduce in a loop, with its results checked at every turn.

import { type NcclRun, parseNcclTests } from "../../../parsers/nccl-tests.ts";
import { median } from "../../collections.ts";
import { gpuCount, type Policy, type Spec } from "../../inventory/plan.ts";
import { CORRUPTION, TOOL_ERROR } from "../../model/events.ts";
import { endingProblem, exitProblem, mishapOf, Sheet } from "../../probes/sheet.ts";
import { rounded } from "../../wording.ts";
import { addFailure } from "../nccl/read-failure.ts";
import { addTable, busbwOf } from "../nccl/read-run.ts";
import { singleNodeScript } from "../nccl/single-node.ts";
import { type NcclTest, pairTests, singleNodeTest, TIMED_ITERATIONS, unitTests } from "../nccl/tests.ts";
import { ncclWorkload } from "../nccl/workload.ts";
import type { JobReader, Workload } from "../workload.ts";
import { SOAK } from "./checks.ts";

/** What a launch measures besides its worst window. No rule holds these. */
export const LOOP = { seconds: "loop.seconds", usual: "loop.usual-busbw" };

/** One turn is at the mercy of any process that wakes up on any host. */
const WINDOW_SECONDS = 30;

/** Over NVLink, a node and two partners are held to the floor of a pair. */
const FEW_HOSTS = 3;

/** The jobs that take turns on a unit. Where the spine is oversubscribed, units would slow each other there by design. */
export function loopedTests(spec: Spec, policy: Policy, hosts: number): NcclTest[] {
  if (hosts === 1) return gpuCount(spec) > 1 ? [singleNodeTest(spec)] : [];
  const ring = (policy.cabling.oversubscription ?? 1) > 1 ? "in-order" : "interleaved";
  const [overRails, overNvlink] = [
    unitTests(spec, policy),
    hosts > FEW_HOSTS ? unitTests(spec, policy) : pairTests(spec),
  ];
  return [...overRails.filter(({ id }) => id === ring), ...overNvlink.filter(({ id }) => id === "nvlink")];
}

interface Window {
  seconds: number;
  gigabytes: number;
}

function windowsOf(rows: NcclRun["rows"]): Window[] {
  const windows: Window[] = [];
  for (const { bytes, outOfPlace, inPlace } of rows) {
    if ((windows.at(-1)?.seconds ?? WINDOW_SECONDS) >= WINDOW_SECONDS) windows.push({ seconds: 0, gigabytes: 0 });
    const window = windows.at(-1) as Window;
    for (const { algbwGBps, busbwGBps } of [outOfPlace, inPlace]) {
      // The table has two decimals.
      const seconds = (TIMED_ITERATIONS * bytes) / 1e9 / Math.max(algbwGBps, 0.005);
      window.seconds += seconds;
      window.gigabytes += seconds * busbwGBps;
    }
  }
  const [before, last] = windows.slice(-2);
  if (!before || !last || last.seconds >= WINDOW_SECONDS) return windows;
  return [
    ...windows.slice(0, -2),
    { seconds: before.seconds + last.seconds, gigabytes: before.gigabytes + last.gigabytes },
  ];
}

function addWindows(sheet: Sheet, { rows }: NcclRun, test: NcclTest): void {
  const windows = windowsOf(rows);
  const worst = Math.min(...windows.map(({ seconds, gigabytes }) => gigabytes / seconds));
  sheet.add(SOAK.busbw, rounded(worst), {
    like: test.path,
    due: test.check,
    crossesSpine: test.interleaved || undefined,
  });
  sheet.add(LOOP.usual, median(rows.map(busbwOf)));
  sheet.add(
    LOOP.seconds,
    windows.reduce((sum, { seconds }) => sum + seconds, 0),
  );
}

/** `seconds` is how long its turns are expected to take. */
export function loopedWorkload(once: NcclTest, turns: number, seconds: number): Workload {
  const test = { ...once, turns };
  const reader = (hosts: Parameters<Workload["reader"]>[0]): JobReader => ({
    readLog() {},
    measure(sheet, { ran, named, whyNotLaunched }) {
      const text = `${ran.stdout}\n${ran.stderr}`;
      const whole = new Sheet([]);
      if (!addTable(whole, text, test, hosts)) {
        if (!sheet.has(TOOL_ERROR)) addFailure(sheet, ran, named, whyNotLaunched);
        return;
      }
      sheet.measurements.push(...whole.measurements.filter(({ id }) => id === CORRUPTION || id === TOOL_ERROR));
      if (!whole.has(test.check) || whole.has(CORRUPTION)) return;
      if (ran.ending === "exit" && !ran.exitCode) addWindows(sheet, parseNcclTests(text).runs[0] as NcclRun, test);
      else
        sheet.add(TOOL_ERROR, `after its table, ${endingProblem(ran) ?? exitProblem(ran)}`, {
          part: ran.name,
          mishap: mishapOf(ran),
        });
    },
  });
  const ranks = { ...ncclWorkload(test), check: SOAK.busbw, seconds, reader };
  if (test.path !== "local") return ranks;
  const { processesPerHost, ...alone } = ranks;
  return { ...alone, scriptOn: (host) => singleNodeScript(host, test) };
}
