import { existsSync } from "node:fs";
import { InputError } from "../ladder/input-error.ts";
import { activeNodes } from "../ladder/inventory/plan.ts";
import { withContext } from "../ladder/remote/kubernetes/kubectl.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { examine } from "../ladder/setup/doctor.ts";
import { planWithoutInventory, roleManifest, userOf } from "../ladder/setup/kubernetes-access.ts";
import { count } from "../ladder/wording.ts";
import { findBrowser, GET_A_BROWSER } from "../reports/browser.ts";
import { printProblems } from "./summary.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

interface DoctorFlags {
  inventory: string;
  /** True for the login's own user. */
  role?: string | true;
  json?: boolean;
}

async function printRole(io: Io, { inventory, role, json }: DoctorFlags): Promise<number> {
  const isBeforeInit = inventory === "inventory.yaml" && !existsSync(inventory);
  const loaded = isBeforeInit ? undefined : loadInventory(inventory);
  const plan = await (loaded ? withContext(loaded.plan) : planWithoutInventory());
  if (!plan.kubernetes) throw new InputError(`--role: ${inventory} does not use Kubernetes`);
  const user = typeof role === "string" ? role : await userOf(plan);
  if (!user) throw new InputError("--role: the API server does not tell who you are. Name the user, as `--role USER`.");
  const manifest = roleManifest(plan, user, loaded?.rollout);
  if (json) printJson(io, { role: manifest });
  else new Terminal(io.stdout).line(manifest.trimEnd());
  return EXIT.passed;
}

export async function doctor(io: Io, flags: DoctorFlags): Promise<number> {
  if (flags.role) return printRole(io, flags);
  const plan = await withContext(loadInventory(flags.inventory).plan);
  const role = plan.kubernetes && roleManifest(plan, await userOf(plan));
  const browser = findBrowser()
    ? []
    : [{ topic: "browser", nodes: "", what: "none was found, so reports will have no PDF", fix: `${GET_A_BROWSER}.` }];
  const problems = [...(await examine(plan, io.interrupt)), ...browser];
  if (io.interrupt.aborted)
    problems.push({ topic: "doctor", nodes: "", what: "it was interrupted", fix: "Run it again, to its end." });
  const terminal = new Terminal(io.stdout);
  if (flags.json) printJson(io, { problems, role });
  else {
    printProblems(terminal, problems);
    if (role && !problems.length)
      terminal.line(["quiet", "`ladder doctor --role` prints the least Role that a run needs."]);
    terminal.line(
      problems.length
        ? ["warn", `${count(problems.length, "problem")} to solve.`]
        : ["pass", `Nothing is in the way on ${count(activeNodes(plan).length, "node")}.`],
    );
  }
  return problems.length ? EXIT.incomplete : EXIT.passed;
}
