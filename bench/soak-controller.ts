// The controller of a long soak, on a simulated clock. Each node burns once and is read once for real, and such answers
// are given again for every segment. All-reduce is made up. Judging, storing and reporting are the real ones.
// Arguments: the inventory, the folder, and the soak's length if it has one.

import "../cli/v8-settings.ts";
import { recheck } from "../ladder/gates/catalogue.ts";
import { LOOP } from "../ladder/jobs/soak/all-reduce.ts";
import { SOAK } from "../ladder/jobs/soak/checks.ts";
import { CLOSING_PROBES } from "../ladder/probes/catalogue.ts";
import { probesFor } from "../ladder/probes/reading.ts";
import { withRecord } from "../ladder/record/write.ts";
import { runAttempt } from "../ladder/run/attempt.ts";
import { loadInventory, withSoak } from "../ladder/run/load-inventory.ts";
import type { Burn, Measurer } from "../ladder/run/measurer.ts";
import type { Progress } from "../ladder/run/progress.ts";
import { resolveRequest } from "../ladder/run/request.ts";
import { writeRevision } from "../reports/revision.ts";

const [path = "", folder = "", duration] = process.argv.slice(2);
const inventory = withSoak(loadInventory(path), duration);
const request = resolveRequest(inventory.plan, { gate: [duration ? "soak" : recheck.id], soak: duration });

let now = Date.now() - 30 * 86_400_000;
/** What is still in use after each segment, in MB. */
const held: number[] = [];

function replaying(real: Measurer): Measurer {
  let sample: Burn | undefined;
  const burnt = new Set<string>();
  return {
    ...real,
    checkIdle: async () => ({ measurements: [], ms: 0 }),
    async burn(target, seconds) {
      const burn = sample && burnt.has(target.name) ? sample : await real.burn(target, 2);
      burnt.add(target.name);
      sample ??= burn;
      const gpus = burn.gpus.map(
        (gpu) => gpu && { ...gpu, busySeconds: seconds, hottestC: Number(gpu.hottestC) + (now % 3) },
      );
      return { ...burn, measurements: structuredClone(burn.measurements), gpus, seconds };
    },
    async readAgain(target, isKept) {
      if (!isKept) return real.readAgain(target);
      const probes = probesFor(target, CLOSING_PROBES).map(({ name }) => name);
      const reading = { probes, measurements: target.measurements.filter(({ from = "" }) => probes.includes(from)) };
      isKept(reading);
      return reading;
    },
    async runJob(_, { seconds = 0 }) {
      now += 901_001;
      globalThis.gc?.();
      held.push(process.memoryUsage().heapUsed / 1e6);
      const measurements = [
        { id: SOAK.busbw, value: 365 + (now % 3), like: "nccl.unit-busbw" },
        { id: LOOP.usual, value: 367 },
        { id: LOOP.seconds, value: seconds },
      ];
      return { measurements, ms: seconds * 1000 };
    },
  };
}

const progress = new Proxy({}, { get: () => () => {} }) as Progress;

await withRecord(folder, inventory.plan.cluster, async (record) => {
  const surroundings = {
    progress,
    interrupt: new AbortController().signal,
    clock: () => new Date(now),
    through: replaying,
  };
  const { acceptance, asked } = await runAttempt(record, inventory, request, surroundings);
  if (asked !== "pass") throw new Error(`the run ended as ${asked}: ${JSON.stringify(acceptance.findings[0])}`);
  const { paths } = await writeRevision(acceptance, false);
  console.log(JSON.stringify({ html: paths.html, held, peakMB: process.resourceUsage().maxRSS / 1024 }));
});
process.exit();
