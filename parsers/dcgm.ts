import { asArray, asObject, asText, embeddedJson } from "./json.ts";
import { Unreadable } from "./text.ts";

export interface DcgmResult {
  /** Empty where the release does not say which GPUs. */
  gpus: number[];
  /** In lower case: pass, warn, fail, skip, not run. */
  status: string;
  warnings: string[];
}

export interface DcgmDiag {
  version: string | null;
  /** From release 4, `summary` holds the errors that belong to no one GPU. */
  tests: { name: string; results: DcgmResult[]; summary: DcgmResult }[];
}

/** `dcgmi diag -j`, releases 2 to 4. */
export function parseDcgm(text: string): DcgmDiag {
  const json = embeddedJson(
    text,
    /\{\s{0,40}"(DCGM |version|Driver Version|GPU Device|metadata|entity_groups)/,
    "`dcgmi diag -j`",
  );
  const root = asObject(json["DCGM Diagnostic"] ?? json["DCGM GPU Diagnostic"]);
  const tests = asArray(root.test_categories)
    .flatMap((category) => asArray(asObject(category).tests))
    .map(asObject)
    .map((test) => ({
      name: asText(test.name) ?? "",
      results: asArray(test.results).map(readResult),
      summary: readResult(test.test_summary),
    }));
  if (!tests.length) {
    throw new Unreadable(
      `could not read a test from dcgmi: ${asText(root.runtime_error ?? json.runtime_error) ?? "none ran"}`,
    );
  }
  return { version: asText(asObject(json.metadata).version ?? root.version ?? json.version), tests };
}

function readResult(value: unknown): DcgmResult {
  const result = asObject(value);
  const warnings = typeof result.warnings === "string" ? [result.warnings] : asArray(result.warnings);
  return {
    gpus: (asText(result.entity_id ?? result.gpu_id ?? result.gpu_ids)?.match(/\d+/g) ?? []).map(Number),
    status: asText(result.status)?.toLowerCase() ?? "not run",
    warnings: warnings.flatMap((warning) => asText(warning) ?? asText(asObject(warning).warning) ?? []),
  };
}
