import { type CudaError, findCudaError } from "./cuda-error.ts";
import { pciFromNumbers } from "./pci.ts";
import { capture, leadingNumber, lines, sections, Unreadable, unreadable } from "./text.ts";

export interface CudaDevice {
  index: number;
  name: string;
  pci: string | null;
  computeCapability: string | null;
  memoryMiB: number | null;
  multiprocessors: number | null;
}

export interface DeviceQuery {
  /** PASS is printed even with no device at all. */
  result: string;
  error: CudaError | null;
  driverVersion: string | null;
  runtimeVersion: string | null;
  devices: CudaDevice[];
  peerAccess: { from: number; to: number; allowed: boolean }[];
}

export function parseDeviceQuery(text: string): DeviceQuery {
  const all = lines(text);
  const error = findCudaError(all);
  const result = capture(all, /^Result = (PASS|FAIL)$/) ?? (error && "FAIL");
  const detected = capture(all, /^Detected (\d+) CUDA Capable/) ?? capture(all, /^There are (no) available device/);
  if (!error && !detected) throw unreadable("deviceQuery", text);
  const devices = sections(all, /^Device (\d+): "(.*)"/).map(({ head, body }) => {
    const address = capture(body, /^Device PCI Domain ID.*?: +(\d+ \/ \d+ \/ \d+)$/)
      ?.split(" / ")
      .map(Number);
    return {
      index: Number(head[1]),
      name: head[2] ?? "",
      pci: address ? pciFromNumbers(address[0] ?? 0, address[1] ?? 0, address[2] ?? 0) : null,
      computeCapability: capture(body, /^CUDA Capability Major\/Minor version number:\s+(\S+)/),
      memoryMiB: leadingNumber(capture(body, /^Total amount of global memory:\s+(\d+)/)),
      multiprocessors: leadingNumber(capture(body, /^\( *(\d+)\) Multiprocessors/)),
    };
  });
  if (!result || (!error && devices.length !== (leadingNumber(detected) ?? 0))) {
    throw new Unreadable("could not read deviceQuery: it is cut off");
  }
  return {
    result,
    error,
    driverVersion: capture(all, /^CUDA Driver Version \/ Runtime Version\s+(\S+)/),
    runtimeVersion: capture(all, /^CUDA Driver Version \/ Runtime Version\s+\S+ \/ (\S+)/),
    devices,
    peerAccess: all.flatMap((line) => {
      const found = /^> Peer access from .*?\(GPU(\d+)\) -> .*\(GPU(\d+)\) : (Yes|No)$/.exec(line);
      return found ? [{ from: Number(found[1]), to: Number(found[2]), allowed: found[3] === "Yes" }] : [];
    }),
  };
}
