import type { CudaError } from "../../parsers/cuda-error.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../model/events.ts";
import type { Part } from "../model/subject.ts";
import type { Sheet } from "./sheet.ts";

export const FABRIC_NOT_READY =
  "The GPUs are not ready for CUDA: read the kernel log. The fabric manager is not running, or has not finished: read its log. Read the switch trays' logs.";

export const GPU_IN_USE = "Another process holds the GPU or its memory. Drain the node.";

/** By code or by wording: the numbers have changed between CUDA releases. The first two are not the hardware's doing. */
const CAUSES: [RegExp, string, string?][] = [
  [
    /\b(209|222)\b|no kernel image|unsupported toolchain|NO_BINARY_FOR_GPU/i,
    "The program was not built for this GPU or driver. Rebuild it.",
    TOOL_ERROR,
  ],
  [/^(2|46)\b|out of memory|busy or unavailable|OUT_OF_MEMORY/i, GPU_IN_USE, TOOL_ERROR],
  [/^802\b|not yet initialized|SYSTEM_NOT_READY|SystemNotReady/i, FABRIC_NOT_READY],
  [
    /^80[34]\b|driver combination|forward compatibility|DRIVER_MISMATCH/i,
    "libcuda and the kernel module differ in version. Reboot the node, or remove the stale compat libraries.",
  ],
  [
    /^35\b|driver version is insufficient|InsufficientDriver/i,
    "The driver is older than this program's CUDA runtime, or libcuda is missing. Upgrade the driver, or use an older build.",
  ],
  [
    /^(38|100)\b|no CUDA-capable device|NO_DEVICE/i,
    "CUDA sees no GPU. Check the /dev/nvidia* files and this user's access to them.",
  ],
  [
    /^(30|999)\b|unknown error|ERROR_UNKNOWN/i,
    "The nvidia_uvm module or /dev/nvidia-uvm is usually missing. Run `modprobe nvidia_uvm`; otherwise read the kernel log.",
  ],
  [/^214\b|uncorrectable (ECC|NVLink)/i, "The GPU had an uncorrectable error. Read the kernel log for its Xid."],
];

/** The check that a CUDA error's words feed, and its remedy if one is known. */
export function cudaCause(words: string): { id: string; note?: string } {
  const [, note, id = TOOL_FAULT] = CAUSES.find(([pattern]) => pattern.test(words)) ?? [];
  return { id, note };
}

export function addCudaError(sheet: Sheet, { code, text }: CudaError, part?: Part): void {
  const { id, note } = cudaCause(`${code ?? ""} ${text}`);
  sheet.add(id, `CUDA error${code === null ? "" : ` ${code}`}: ${text}`, { part, note, quote: text });
}
