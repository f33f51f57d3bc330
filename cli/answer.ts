import { baseline } from "../ladder/gates/baseline.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { type Acceptance, narrowed } from "../ladder/judge/acceptance.ts";
import { standingOn } from "../ladder/judge/cells.ts";
import { type Check, isFault } from "../ladder/judge/check.ts";
import { comparisonOf } from "../ladder/judge/compare.ts";
import { isAccepted } from "../ladder/model/outcome.ts";
import type { Attempted } from "../ladder/run/attempt.ts";
import type { Request } from "../ladder/run/request.ts";
import { shortened } from "../ladder/wording.ts";
import { isNew, repairsOf } from "../reports/history.ts";
import { printRepairs, printStanding, printTheRest, printVerdict, verdictWord } from "./summary.ts";
import type { Terminal } from "./terminal.ts";

/** The answer to a run of some gates or some nodes, and one line on all else. */
function printPart(terminal: Terminal, request: Request, { acceptance, asked, measured }: Attempted): Acceptance {
  const own = narrowed(acceptance, request.nodes);
  const ids = new Set([...request.gates.map(({ id }) => id), ...measured]);
  const gates = own.gates.flatMap((standing) =>
    ids.has(standing.gate.id) ? standingOn(standing, request.askedAt(standing.gate)) : [],
  );
  const inScope = new Set(gates.flatMap(({ findings }) => findings));
  // A drop from the baseline belongs to the gate that measured it. A node may also have failed in a unit that did not run.
  const counts = (check: Check): boolean =>
    !!check.node && ids.has(check.gate === baseline.id ? (check.like ?? "") : isFault(check) ? check.gate : "");
  const findings = own.findings.filter((check) => inScope.has(check) || counts(check) || isNew(check, own));
  const part = { ...own, gates, findings };
  const comparison = comparisonOf(own);
  const notComparable = comparison?.notComparable.filter(({ gate }) =>
    gates.some((one) => one.gate.id === gate && one.cells.size),
  );
  printStanding(terminal, part, comparison && { ...comparison, notComparable: notComparable ?? [] });

  const unasked = request.gates.filter((gate) => !request.askedAt(gate).length).map(({ id }) => id);
  const what = request.named
    ? request.gates.map(({ id }) => id).join(", ")
    : `every gate${unasked.length ? ` but ${unasked.join(", ")}, which needs the whole unit` : ""}`;
  const nodes = shortened(toHostlist(request.nodes), 200);
  terminal.line();
  if (isAccepted(asked))
    terminal.line([asked, `${nodes} passed ${what}${asked === "pass" ? "" : ", with exceptions"}.`]);
  else {
    const failed = toHostlist(findings.flatMap((check) => (isFault(check) && check.node) || []));
    terminal.line(
      `${nodes}${request.named ? ` at ${what}` : ""}: `,
      verdictWord(asked),
      failed && failed !== nodes ? ` on ${failed}.` : ".",
    );
  }
  printTheRest(terminal, acceptance);
  return part;
}

/** How a run ended. Returns the part of the acceptance that it was about. */
export function printAnswer(terminal: Terminal, request: Request, attempted: Attempted): Acceptance {
  const { acceptance } = attempted;
  printRepairs(
    terminal,
    repairsOf(acceptance).filter(({ mendedIn }) => mendedIn === acceptance.record.attempts.length),
  );
  if (request.named || request.options.nodes !== undefined) return printPart(terminal, request, attempted);
  printStanding(terminal, acceptance);
  terminal.line();
  printVerdict(terminal, acceptance);
  return acceptance;
}
