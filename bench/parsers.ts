import { parseNcclLog } from "../parsers/nccl-log.ts";
import { parseNcclTests } from "../parsers/nccl-tests.ts";
import { report, seconds } from "./timing.ts";

const CHANNELS = 16;

/** The log of a job with a rank line, start-up lines and channel lines for every rank. */
function ncclLog(ranks: number): string {
  const perRank = Array.from({ length: ranks }, (_, rank) => {
    const [host, device] = [`gpu${Math.floor(rank / 8)}`, rank % 8];
    const channels = Array.from(
      { length: CHANNELS },
      (_, channel) => `Channel ${channel}/0 : ${rank}[${device}] -> ${rank + 8}[${device}] [send] via NET/IB/0/GDRDMA`,
    );
    const records = [`NET/IB : Using [0]mlx5_${device}:1/IB [RO]; OOB eth0`, "Using network IB", ...channels].map(
      (text) => `${host}:${1000 + device}:1 [${device}] NCCL INFO ${text}\n`,
    );
    return `#  Rank ${rank} Group  0 Pid ${1000 + device} on ${host} device  ${device} [0000:18:00] NVIDIA H100 80GB HBM3\n${records.join("")}`;
  });
  return `# nThread 1 nGpus 1 validation: 1\n${perRank.join("")}`;
}

export async function parsers(): Promise<void> {
  const measure = async (ranks: number): Promise<{ time: number; text: string }> => {
    const log = ncclLog(ranks);
    const time = await seconds(() => {
      if (parseNcclLog(log).hosts.size * 8 !== ranks || parseNcclTests(log).runs[0]?.ranks.length !== ranks)
        throw new Error("the log was misread");
    });
    return { time, text: `${time.toFixed(1)} s for ${Math.round(log.length / 1e6)} MB` };
  };
  const [once, tenfold] = [await measure(8192), await measure(81_920)];
  report(
    "Parsing ten times an 8,192-rank NCCL log",
    `${tenfold.text} against ${once.text}`,
    tenfold.time / once.time,
    "x",
    15,
  );
}
