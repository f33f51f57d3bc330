import { expect, test } from "vitest";
import { site } from "../../support/cli.ts";

/** A site where this command changes node01's tools after the first load, and before recheck. */
function afterLoad(change, more) {
  const command = `cd "$SIM_NODE/tools" && case $SIM_NODE in *01) ${change} ;; esac`;
  return site({ size: 1, siteChecks: [{ id: "event", after: "bandwidth", command }], ...more });
}

test.concurrent.each([
  ["sed -i 's/Completed/In Progress/' nvidia-smi", "new.gpu-state", "fabric In Progress/Success"],
  ["echo 'exit 1' >pgrep", "new.fabric-service", "from running to not running"],
  ["sed -i 's/Link 16: [0-9.]* GB.s/Link 16: <inactive>/' nvidia-smi", "new.nvlink-count", "from 18 to 17"],
  [
    "sed -i 's/<current_power_limit>700/<current_power_limit>350/' nvidia-smi",
    "new.gpu-settings",
    "from the usual settings to power limit 50%",
  ],
])("what breaks under load fails recheck: %s", async (change, check, observed) => {
  const { run } = await afterLoad(change);
  const { code, json } = await run("--gate", "bandwidth,event");
  expect([code, json.findings[0]]).toMatchObject([1, { gate: "recheck", check, observed, outcome: "fail" }]);
});

test.concurrent("a fabric manager that died under load is not forgotten by the next run", async () => {
  const { run } = await afterLoad("echo 'exit 1' >pgrep");
  expect((await run()).code).toBe(1);
  const { code, json } = await run();
  expect([code, json.findings[0]]).toMatchObject([1, { gate: "topo", check: "fabric.service" }]);
});

test.concurrent("a state that an earlier gate excuses is neither new under load nor a reason to measure again", async () => {
  const skip = ["fabric.service", "gpu.power-limit"].map((check) => ({ check, reason: "as agreed" }));
  const { run } = await site({ size: 1, faults: ["fabric-manager-dead", "power-capped"], skip });
  expect(await run()).toMatchObject({ code: 0, json: { findings: [] } });
  expect(await run()).toMatchObject({ code: 0, json: { measured: [] } });
});

test.concurrent("after a counter was cleared under load, one plain run applies the load again", async () => {
  const counter = "../root/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed";
  const { run } = await afterLoad(`echo 0 >${counter}`, { size: 2 });
  expect(await run()).toMatchObject({
    code: 3,
    json: { findings: [{ check: "new.link-downs", outcome: "unjudged" }] },
  });
  expect(await run()).toMatchObject({ code: 0, json: { measured: expect.arrayContaining(["bandwidth", "p2p"]) } });
});
