import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { everyCheck, site } from "../../support/cli.ts";
import { demo, expectCaught } from "../../support/fault-table.ts";

const DRIVE = "nvme1 (slot 2 at 0000:21:00.0)";
const checksIn = ({ json }) => everyCheck(json).map(({ outcome, check, node }) => `${outcome} ${check} ${node}`);

test.concurrent.for([
  ["dimm-missing", "host", "fail", "memory.modules", "lacks P1-DIMMB1"],
  ["dimm-slow", "host", "fail", "memory.speed"],
  ["cpu-skew", "host", "fail", "cpu.model"],
  ["nvme-missing", "host", "fail", "nvme.count", "lacks slot 2 at 0000:21:00.0"],
  ["nvme-critical", "host", "fail", "nvme.warning", DRIVE],
  ["sel-critical", "host", "fail", "bmc.event", "Memory P1-DIMMB1"],
])("%s is caught", expectCaught);

test.concurrent("old events in the BMC's log are no fault", async () => {
  const { code, json } = await demo("--size", 2, "--inject", "old-sel-events@node01", "--gate", "host");
  expect([code, json.findings]).toEqual([0, []]);
});

test.concurrent("/proc and /sys give a verdict, and the report says what the programs would have added", async () => {
  const { run, setFaults } = await site({ faults: ["no-host-tools"] });
  const { code, json } = await run("--gate", "host");
  expect([code, json.findings]).toEqual([0, []]);
  expect(json.notTested.join("\n")).toMatch(/Memory modules' slots.*command not found.*\nThe drives' health: /);
  setFaults("no-host-tools", "dimm-missing@node02");
  expect(checksIn(await run("--gate", "host"))).toEqual(["fail memory.size node02"]);
});

test.concurrent.for([
  [{ "memory.size": 2048, "memory.modules": 16, "cpu.model": "*8480C", "nvme.count": 3, "nvme.capacity": 9600 }, []],
  [{ "memory.size": 2176 }, ["memory.size"]],
  [{ "memory.speed": 5600 }, ["memory.speed"]],
  [{ "cpu.model": "*8570", "cpu.cores": 8, "cpu.sockets": 4 }, ["cpu.model", "cpu.cores", "cpu.sockets"]],
  [{ "nvme.count": 4, "nvme.model": "SAMSUNG MZQL*" }, ["nvme.count", "nvme.model"]],
])("a fleet that agrees is held to the pins %j", async ([thresholds, failed]) => {
  const { run } = await site({ size: 1, thresholds });
  expect(checksIn(await run("--gate", "host"))).toEqual(failed.map((check) => `fail ${check} node01`));
});

test.concurrent("Grace's memory is pinned without that of its GPUs", async () => {
  const { run } = await site({ size: 1, profile: "gb200-nvl72", thresholds: { "memory.size": 1024 } });
  expect((await run("--gate", "host")).json.findings).toMatchObject([{ check: "memory.size", observed: 945 }]);
});

test.concurrent("a pin that cannot be read is unjudged", async () => {
  const { run } = await site({ size: 1, faults: ["no-host-tools"], thresholds: { "memory.speed": 4800 } });
  expect(checksIn(await run("--gate", "host"))).toEqual(["unjudged memory.speed node01"]);
});

test.concurrent.for([
  ["dimm-slow", "memory.speed"],
  ["nvme-critical", "nvme.warning"],
])("%s does not pass by taking its program away", async ([fault, check]) => {
  const { run, setFaults } = await site({ faults: [`${fault}@node02`] });
  await run("--gate", "host");
  setFaults(`${fault}@node02`, "no-host-tools");
  expect(checksIn(await run("--gate", "host", "--nodes", "node02", "--note", "fixed"))).toEqual([
    `unjudged ${check} node02`,
  ]);
});

test.concurrent.for([
  ["tools/nvme", (text) => text.replace('"media_errors": 0', '"media_errors": 2'), "fail new.media-errors node01"],
  ["root/sys/class/nvme/nvme1/address", () => "", "fail changed.nvme.serial node01"],
  [
    "tools/ipmitool",
    (text) =>
      text.replace(
        "echo 'SEL has no entries' >&2",
        "echo '1 | 03/09/24 | 15:29:00 UTC | Memory | Uncorrectable ECC | Asserted'",
      ),
    "fail new.bmc-event node01",
  ],
  ["tools/ipmitool", () => "exit 1", "unjudged new.bmc-event node01"],
])("a change of %s under load is found", async ([path, change, finding]) => {
  const { run, patch, cluster } = await site({ size: 1 });
  const file = `${cluster.hardware.nodeFolder("node01")}/${path}`;
  const after = Buffer.from(change(readFileSync(file, "utf8"))).toString("base64");
  patch("node01", "nccl", (text) => `${text}\necho '${after}' | base64 -d >${file}`);
  expect(checksIn(await run("--gate", "nccl-1node"))).toEqual([finding]);
});

test.concurrent("modules and drives are in the asset list, by slot and serial", async () => {
  const { json } = await demo("--size", 1, "--gate", "host");
  const assets = readFileSync(json.reports.assets, "utf8");
  expect(assets).toMatch(/DIMM,P1-DIMMA1,M321RAGA0B20-CWK,[0-9A-F]{8}/);
  expect(assets).toMatch(/NVMe,nvme1 \(slot 2 at 0000:21:00.0\),SAMSUNG MZQL23T8HCLS-00A07,S64H\w+,,GDC5602Q/);
});
