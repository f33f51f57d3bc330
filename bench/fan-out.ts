// One measurement, for main.ts, in network and mount namespaces of its own. It prints each tool's seconds as JSON.

import { join } from "node:path";
import { stringify } from "yaml";
import { query } from "../ladder/probes/target.ts";
import { AttemptWriter, withRecord } from "../ladder/record/write.ts";
import { Cluster } from "../ladder/remote/cluster.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { FANOUT, HOSTS, startEndpoints } from "./endpoints.ts";
import { output, seconds } from "./timing.ts";

const ROUNDS = 10;

const folder = process.argv[2] ?? "";
const file = (name: string): string => join(folder, name);
const { ssh, optionsFor, stop } = await startEndpoints(folder);

function expectAll(answers: number): void {
  if (answers !== HOSTS.length) throw new Error(`${answers} of ${HOSTS.length} hosts answered`);
}

/** Runs `echo ok` once on every host. */
type Round = () => Promise<void>;

/** The controller's own path for a node gate: checked host keys, a framed batch, and evidence and a result on disk. */
async function withLadder(work: (round: Round) => Promise<void>): Promise<void> {
  const inventory = loadInventory(
    file("inventory.yaml"),
    stringify({ cluster: "bench", profile: "hgx-h100", nodes: HOSTS, ssh }),
  );
  await withRecord(file("acceptance"), "bench", async (record) => {
    const writer = new AttemptWriter(record, inventory, { kind: "run", request: "" });
    const cluster = new Cluster(inventory.plan);
    let round = 0;
    await work(async () => {
      round++;
      const answers = HOSTS.map(async (node) => {
        const commands = await cluster.run(node, [query(inventory, "echo", "echo ok")]);
        const evidence = writer.storeEvidence(`round-${round}/${node}`, commands);
        writer.append({ kind: "result", gate: `round-${round}`, node, recipe: "", ms: 0, evidence, measurements: [] });
        return commands[0]?.stdout;
      });
      expectAll((await Promise.all(answers)).filter((answer) => answer === "ok\n").length);
    });
    await cluster.close();
    writer.end(false);
  });
}

function rival(name: string, words: (options: string) => string[]): Round {
  const options = optionsFor(name);
  return async () => {
    const { stdout } = await output([...words(options), "-f", FANOUT, "-w", HOSTS.join(), "echo", "ok"], {
      ...process.env,
      PDSH_SSH_ARGS_APPEND: options,
    });
    expectAll(stdout.match(/: ok$/gm)?.length ?? 0);
  };
}

const rivals = {
  pdsh: rival("pdsh", () => ["pdsh", "-R", "ssh"]),
  clush: rival("clush", (options) => ["clush", "--nostdin", `--options=${options.replaceAll("%", "%%")}`]),
};

try {
  let [pdsh, clush] = [0, 0];
  // They take turns round by round, since a shared machine's speed drifts from one minute to the next.
  const whole = await seconds(() =>
    withLadder(async (ladder) => {
      for (let round = 0; round < ROUNDS; round++) {
        await ladder();
        pdsh += await seconds(rivals.pdsh);
        clush += await seconds(rivals.clush);
      }
    }),
  );
  const ours = whole - pdsh - clush;
  console.log(JSON.stringify({ ours, pdsh, clush }));
} finally {
  stop();
}
