import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { orderOf } from "../fixtures/cluster.ts";
import { buildFleet, Hardware } from "../fixtures/hardware.ts";
import { groupBy } from "../ladder/collections.ts";
import { probeCommands, probesFor } from "../ladder/probes/reading.ts";
import type { Target } from "../ladder/probes/target.ts";
import { quote } from "../ladder/remote/shell.ts";
import { fromWithin, withoutLoad } from "../ladder/run/check-plans.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { lookAt } from "../ladder/run/look.ts";
import { sourceOf } from "../ladder/run/quick-look.ts";
import { BARE_NODE, ladderWith, medianSeconds, report } from "./timing.ts";

const RUNS = 31;

/** One shell that runs a check's commands, side by side where the check does, and nothing else. */
function toolsAlone(target: Target): string {
  const rounds = groupBy(probesFor(target), ({ needsFacts }) => !!needsFacts).values();
  const lines = [...rounds].flatMap((probes) => [
    ...[...groupBy(probes, sourceOf).values()].map((own) => {
      const commands = probeCommands(own, target).map(({ script }) => `sh -c ${quote(script)};`);
      return `{ ${commands.join(" ")} :; } >/dev/null 2>&1 &`;
    }),
    "wait",
  ]);
  // The simulated login is not root.
  return ["export LC_ALL=C SUDO='sudo -n'", ...lines].join("\n");
}

export async function startUp(folder: string): Promise<void> {
  const hardware = new Hardware(join(folder, "hardware"));
  hardware.install(buildFleet("hgx-h100", 1, []));
  const env = hardware.environment("node01");
  const inventory = join(folder, "inventory.yaml");
  writeFileSync(inventory, stringify({ ...orderOf("hgx-h100"), nodes: ["node[01-64]"] }));

  const own = { ...process.env };
  Object.assign(process.env, env);
  const plan = fromWithin(withoutLoad(loadInventory(inventory).plan), "node01");
  const { target } = (await lookAt(plan, ["node01"], new AbortController().signal)).get("node01") ?? {};
  process.env = own;
  writeFileSync(join(folder, "tools.sh"), toolsAlone(target as Target));

  const [bare = 0, version = 0, check = 0, tools = 0] = medianSeconds(
    [
      BARE_NODE,
      { words: ladderWith("--version") },
      { words: ladderWith("check", "-i", inventory, "--local", "--nodes", "node01"), env },
      { words: ["/bin/sh", join(folder, "tools.sh")], env },
    ],
    RUNS,
  );
  const ms = (time: number): string => `${(time * 1000).toFixed(0)} ms`;
  report("ladder --version, against node -e 0", `${ms(version)} against ${ms(bare)}`, version / bare, "x", 3);
  const detail = `${ms(check)}, its tools alone ${ms(tools)}`;
  report("ladder check on its own node, beyond its tools, against node -e 0", detail, (check - tools) / bare, "x", 10);
}
