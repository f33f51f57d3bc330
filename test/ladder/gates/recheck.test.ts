import { expect, test } from "vitest";
import { site } from "../../support/cli.ts";

/** One node on which this command runs after the first load, and before recheck. */
const afterLoad = (command) => site({ size: 1, siteChecks: [{ id: "event", after: "bandwidth", command }] });
const GATES = ["--gate", "bandwidth,event"];

test.concurrent.each([
  ["sed -i 's/Completed/In Progress/' nvidia-smi", "new.gpu-state", "fabric In Progress/Success"],
  ["echo 'exit 1' >pgrep", "new.fabric-service", "not running"],
])("an NVLink fabric that breaks under load fails recheck: %s", async (change, check, observed) => {
  const { run } = await afterLoad(`cd "$SIM_NODE/tools" && ${change}`);
  const { code, json } = await run(...GATES);
  expect([code, json.findings[0]]).toMatchObject([1, { gate: "recheck", check, observed, outcome: "fail" }]);
});

test.concurrent("a fabric manager that was not running before the load is topo's finding, not recheck's", async () => {
  const { run, patch } = await site({ size: 1 });
  patch("node01", "tools/pgrep", "exit 1");
  expect(await run("--gate", "bandwidth")).toMatchObject({ code: 0, json: { findings: [] } });
});

test.concurrent("after a counter was cleared under load, a plain run applies the load again", async () => {
  const { run } = await afterLoad('echo 0 >"$LADDER_ROOT/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed"');
  expect(await run()).toMatchObject({
    code: 3,
    json: { findings: [{ check: "new.link-downs", outcome: "unjudged" }] },
  });
  expect(await run()).toMatchObject({ code: 0, json: { measured: expect.arrayContaining(["bandwidth", "p2p"]) } });
});
