import { activeNodes } from "../ladder/inventory/plan.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { examine } from "../ladder/setup/doctor.ts";
import { count } from "../ladder/wording.ts";
import { findBrowser, GET_A_BROWSER } from "../reports/browser.ts";
import { printProblems } from "./summary.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

export async function doctor(io: Io, flags: { inventory: string; json?: boolean }): Promise<number> {
  const { plan } = loadInventory(flags.inventory);
  const browser = findBrowser()
    ? []
    : [{ topic: "browser", nodes: "", what: "none was found, so reports will have no PDF", fix: `${GET_A_BROWSER}.` }];
  const problems = [...(await examine(plan, io.interrupt)), ...browser];
  const terminal = new Terminal(io.stdout);
  if (flags.json) printJson(io, { problems });
  else {
    printProblems(terminal, problems);
    terminal.line(
      problems.length
        ? ["warn", `${count(problems.length, "problem")} to solve.`]
        : ["pass", `Nothing is in the way on ${count(activeNodes(plan).length, "node")}.`],
    );
  }
  return problems.length ? EXIT.incomplete : EXIT.passed;
}
