import { SEVERE } from "../probes/kernel-log.ts";
import type { GateRule } from "./gate-rule.ts";

export const kernelErrorRule: GateRule = {
  id: "kernel.error",
  title: "Other error in the kernel log since boot",
  parts: 0,
  universal: true,
  limit: {
    text: "none; corrected errors and complaints that are not known warn",
    origin: "what the NVIDIA driver, PCIe AER, machine checks and mlx5 report",
    judge: ({ like }) => ({ met: like === SEVERE ? "fail" : "warn", text: "none" }),
  },
  remedy: "It was corrected, or is not known to do harm. Read the kernel log, and watch whether it returns.",
};
