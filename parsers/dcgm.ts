import { asArray, asObject, asText, embeddedJson } from "./json.ts";
import { lines, Unreadable } from "./text.ts";

export interface DcgmResult {
  /** Empty where the release does not say which GPUs. */
  gpus: number[];
  /** In lower case: pass, warn, fail, skip, not run. */
  status: string;
  /** The errors that it recorded, which a test that passes may have too. */
  warnings: string[];
  info: string[];
}

export interface DcgmTest {
  name: string;
  results: DcgmResult[];
  /** From release 4: the status of the whole test, and the errors that belong to no one GPU. */
  summary?: DcgmResult;
}

export interface DcgmDiag {
  version: string | null;
  tests: DcgmTest[];
  /** By GPU: the speed of the test `diagnostic`, a GEMM burn. */
  gflops: Map<number, number>;
  /** By GPU: what that test says of results that came back wrong. */
  wrong: Map<number, string>;
  /** An error of the run itself, which may follow tests that passed. */
  runtimeError: string | null;
}

const DCGM_JSON = /\{\s{0,40}"(?:DCGM |version|Driver Version|GPU Device|metadata|entity_groups)/;
const DCGM_TABLE = /\| Diagnostic +\| Result /;

/** `dcgmi diag`, releases 2 to 4, as its table or with `-j`. */
export function parseDcgm(text: string): DcgmDiag {
  const diag = DCGM_TABLE.test(text) ? fromTable(lines(text)) : fromJson(text);
  if (!diag.tests.length) throw new Unreadable(`could not read a test from dcgmi: ${diag.runtimeError ?? "none ran"}`);
  const said = diag.tests.flatMap(({ results, summary }) => [...results, ...(summary ? [summary] : [])]);
  const found = (texts: string[], pattern: RegExp): RegExpExecArray[] =>
    texts.flatMap((one) => [...one.matchAll(pattern)]);
  const speeds = found(
    said.flatMap(({ info }) => info),
    /GPU ?(\d+) ?calculated ?at ?approximately ?([\d.]+) ?gigaflops/g,
  );
  const wrong = found(
    said.flatMap(({ warnings }) => warnings),
    /Found \d+ (?:faulty|NaN-value) memory elements on GPU (\d+)/g,
  );
  return {
    ...diag,
    gflops: new Map(speeds.map(([, gpu, speed]) => [Number(gpu), Number(speed)])),
    wrong: new Map(wrong.map(([words, gpu]) => [Number(gpu), words])),
  };
}

type Report = Omit<DcgmDiag, "gflops" | "wrong">;

function fromJson(text: string): Report {
  const json = embeddedJson(text, DCGM_JSON, "`dcgmi diag`");
  const root = asObject(json["DCGM Diagnostic"] ?? json["DCGM GPU Diagnostic"]);
  const tests = asArray(root.test_categories)
    .flatMap((category) => asArray(asObject(category).tests))
    .map(asObject)
    .map((test) => ({
      name: asText(test.name) ?? "",
      results: asArray(test.results).map(readResult),
      summary: test.test_summary ? readResult(test.test_summary) : undefined,
    }));
  return {
    version: asText(asObject(json.metadata).version ?? root.version ?? json.version),
    tests,
    runtimeError: asText(root.runtime_error ?? json.runtime_error),
  };
}

function numbersIn(text: string | null | undefined): number[] {
  return (text?.match(/\d+/g) ?? []).map(Number);
}

function readResult(value: unknown): DcgmResult {
  const result = asObject(value);
  const warnings = typeof result.warnings === "string" ? [result.warnings] : asArray(result.warnings);
  const isGpu = (result.entity_group ?? "GPU") === "GPU";
  return {
    gpus: isGpu ? numbersIn(asText(result.entity_id ?? result.gpu_id ?? result.gpu_ids)) : [],
    status: asText(result.status)?.toLowerCase() ?? "not run",
    warnings: warnings.flatMap((warning) => asText(warning) ?? asText(asObject(warning).warning) ?? []).filter(Boolean),
    info: [result.info].flat().flatMap((line) => asText(line) ?? []),
  };
}

/** `Pass`, `Pass - All`, `Fail - GPUs: 1, 2` and `GPU0: Pass`. */
const RESULT = /^(?:([A-Za-z]+) ?(\d+): )?(Pass|Fail|Warn|Skip|Not Run)(?: - (.*))?$/;

/** A row with no name goes on with the one above: more results of a test, or more of a message. */
function fromTable(all: string[]): Report {
  const diag: Report = { version: null, tests: [], runtimeError: null };
  const rows = all.flatMap((line) => {
    // Another stream's text may be glued to a row, and a row may have lost its last bar.
    const [, name, cell] = /\|([^|]*)\|([^|]*)/.exec(line) ?? [];
    return name === undefined ? [] : { name: name.trim(), cell: cell ?? "" };
  });
  if (!all.findLast((line) => /^[|+]/.test(line))?.match(/^\+-+\+-+\+$/))
    throw new Unreadable("could not read dcgmi's table: it is cut off");
  let message: string[] | undefined;
  for (const { name, cell } of rows) {
    const [, entity, id, status, where] = RESULT.exec(cell.trim()) ?? [];
    if (name) message = undefined;
    if (name === "DCGM Version") diag.version = cell.trim();
    if (status) {
      if (name) diag.tests.push({ name, results: [] });
      const gpus = entity ? numbersIn(entity === "GPU" ? id : "") : numbersIn(where);
      diag.tests.at(-1)?.results.push({ gpus, status: status.toLowerCase(), warnings: [], info: [] });
    } else if (/^(Warning|Error)\b/.test(name)) {
      if (!diag.tests.length)
        diag.tests.push({ name, results: [{ gpus: [], status: "fail", warnings: [], info: [] }] });
      const results = diag.tests.at(-1)?.results ?? [];
      const own = results.find(({ gpus }) => name.includes("GPU") && gpus.includes(numbersIn(name)[0] ?? -1));
      message = (own ?? results.findLast(({ status }) => status !== "pass") ?? results.at(-1))?.warnings;
      message?.push("");
    } else if (/^Info\b/.test(name)) {
      message = diag.tests.at(-1)?.results.at(-1)?.info;
      message?.push("");
    }
    // A message is broken at the column's edge, also within a word.
    if (message && !status) message.push(`${message.pop()}${cell.slice(1, 46)}`);
  }
  for (const test of diag.tests) {
    for (const result of test.results) result.warnings = result.warnings.map((text) => text.trim());
    if (test.results.length > 1 && !test.results[0]?.gpus.length) test.summary = test.results.shift();
  }
  return diag;
}
