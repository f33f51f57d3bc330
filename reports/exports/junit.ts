import XMLBuilder from "fast-xml-builder";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Cell } from "../../ladder/judge/cells.ts";
import { isFault } from "../../ladder/judge/check.ts";
import { hasPassed } from "../../ladder/model/outcome.ts";
import { printable } from "../../ladder/wording.ts";
import { findingLine } from "../finding-groups.ts";

/** CI systems show a skipped case as fine, so whatever keeps the acceptance incomplete is an error. */
function outcomeOf({ status, findings }: Cell): "failure" | "error" | "skipped" | undefined {
  if (findings.some(isFault)) return "failure";
  if (["skipped", "excluded", "not-applicable"].includes(status)) return "skipped";
  return hasPassed(status) ? undefined : "error";
}

/** A suite for each gate, and a case for each node. */
export function junitXml({ plan, gates }: Acceptance): string {
  const testsuite = gates.map(({ gate, cells }) => {
    const outcomes = [...cells.values()].map(outcomeOf);
    const number = (kind: string): number => outcomes.filter((outcome) => outcome === kind).length;
    const testcase = [...cells].map(([node, cell], index) => {
      const lines = cell.findings.map(
        (check) => `${check.waiver ? "waived" : check.outcome} ${check.check} ${findingLine(check)}. ${check.remedy}`,
      );
      const outcome = outcomes[index];
      const message = {
        "@_message": `${cell.status}: ${cell.reason ?? lines[0] ?? gate.title}`,
        "#text": lines.join("\n"),
      };
      return {
        "@_classname": `${plan.cluster}.${gate.id}`,
        "@_name": node,
        ...(outcome ? { [outcome]: message } : lines.length ? { "system-out": lines.join("\n") } : {}),
      };
    });
    return {
      "@_name": gate.id,
      "@_tests": cells.size,
      "@_failures": number("failure"),
      "@_errors": number("error"),
      "@_skipped": number("skipped"),
      testcase,
    };
  });
  const builder = new XMLBuilder({
    ignoreAttributes: false,
    format: true,
    suppressEmptyNode: true,
    suppressBooleanAttributes: false,
  });
  return printable(
    `<?xml version="1.0" encoding="UTF-8"?>\n${builder.build({ testsuites: { "@_name": plan.cluster, testsuite } })}`,
  );
}
