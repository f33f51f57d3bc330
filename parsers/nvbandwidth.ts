import { type CudaError, findCudaError } from "./cuda-error.ts";
import { asArray, asObject, asText, embeddedJson } from "./json.ts";
import { pciAddress } from "./pci.ts";
import { capture, leadingNumber, lines, sections, Unreadable, unreadable, words } from "./text.ts";

export interface NvbandwidthTest {
  name: string;
  /** "Passed" only means that a result was recorded. */
  status: string;
  /** Null is the diagonal, and any pair without peer access. Host tests have CPU rows and GPU columns. */
  matrix: (number | null)[][];
}

export interface Nvbandwidth {
  version: string | null;
  driverVersion: string | null;
  /** PCI addresses by device index; null where the release does not print them. */
  devices: (string | null)[];
  tests: NvbandwidthTest[];
  /** Copied data came back different. */
  corruption: string | null;
  error: CudaError | null;
}

type Results = Omit<Nvbandwidth, "corruption" | "error">;

const JSON_START = /\{\s{0,40}"nvbandwidth"\s{0,40}:/;

/** nvbandwidth as text or with `-j`. */
export function parseNvbandwidth(text: string): Nvbandwidth {
  const all = lines(text);
  const faults = { corruption: capture(all, /(Invalid value when checking the pattern.*)/), error: findCudaError(all) };
  if (faults.corruption || faults.error)
    return { version: null, driverVersion: null, devices: [], tests: [], ...faults };
  const results = JSON_START.test(all.join("\n")) ? fromJson(text) : fromText(all);
  if (!results.tests.length) throw unreadable("a test result from nvbandwidth", text);
  return { ...results, ...faults };
}

function deviceAddress(line: string): string | null {
  return pciAddress(/\(([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})\)/i.exec(line)?.[1] ?? "");
}

function fromJson(text: string): Results {
  const root = asObject(embeddedJson(text, JSON_START, "nvbandwidth").nvbandwidth);
  return {
    version: asText(root.version),
    driverVersion: asText(root["Driver Version"]),
    devices: asArray(root["GPU Device list"]).map((line) => deviceAddress(String(line))),
    tests: asArray(root.testcases)
      .map(asObject)
      .map((test) => ({
        name: asText(test.name) ?? "",
        status: asText(test.status) ?? "",
        matrix: asArray(test.bandwidth_matrix).map((row) => asArray(row).map((cell) => leadingNumber(asText(cell)))),
      })),
  };
}

function fromText(all: string[]): Results {
  const tests = sections(all, /^Running (\w+)\.$/).map(({ head, body }) => {
    const name = head[1] ?? "";
    const rows = body
      .map(words)
      .filter(
        ([index = "", ...cells]) =>
          /^\d+$/.test(index) && cells.length > 0 && cells.every((cell) => /^(N\/A|\d+\.\d+)$/.test(cell)),
      );
    if (rows.length && !body.some((line) => line.startsWith("SUM "))) {
      throw new Unreadable(`could not read nvbandwidth: ${name} is cut off`);
    }
    return {
      name,
      status: rows.length ? "Passed" : "Waived",
      matrix: rows.map((row) => row.slice(1).map(leadingNumber)),
    };
  });
  return {
    version: capture(all, /^nvbandwidth Version: (\S+)/),
    driverVersion: capture(all, /^Driver Version: (\S+)/),
    devices: all.filter((line) => /^(Process \d+ \S+ d|D)evice \d+: /.test(line)).map(deviceAddress),
    tests,
  };
}
