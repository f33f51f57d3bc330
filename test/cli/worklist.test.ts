import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { rulesOf, SHIPPED_GATES } from "../../ladder/gates/catalogue.ts";
import { DEFAULT_POLICY, plainSpec } from "../../ladder/inventory/specs.ts";
import { RELATED_CHECKS } from "../../ladder/judge/consequences.ts";
import { DECLARED } from "../../ladder/probes/catalogue.ts";
import { loadInventory } from "../../ladder/run/load-inventory.ts";
import { PLACED_CHECKS } from "../../reports/evidence/places.ts";
import { CHECKS_WITH_ACTIONS } from "../../reports/work/actions.ts";
import { ladder, saved, site } from "../support/cli.ts";
import { type } from "../support/printed.ts";

const itemsOf = async (out, ...args) => (await ladder("worklist", out, "--json", ...args)).json.items;

test("the tables of causes, actions and places name only checks that exist", () => {
  const rules = SHIPPED_GATES.flatMap((gate) => rulesOf(gate, plainSpec("hgx-h100"), DEFAULT_POLICY));
  const known = new Set([...rules.map(({ id }) => id), ...DECLARED.keys()]);
  expect([...RELATED_CHECKS, ...CHECKS_WITH_ACTIONS, ...PLACED_CHECKS].filter((id) => !known.has(id))).toEqual([]);
});

test.concurrent("a part that vanished keeps what was last read of it, in every form of the list", async () => {
  const { run, out, setFaults, cluster, folder, edit, settings } = await site({ size: 5 });
  const racks =
    "Node;Rack;Position\nleaf-1;A1;42\nnode01;A10;4\nNODE02;A2;30\nnode03;A2;4\nnode04;=B<b>;\nnode05;A1;1\n";
  writeFileSync(join(folder, "racks.csv"), racks);
  edit({ racks: "racks.csv", nodes: settings.nodes.map(({ rack, ...node }) => node) });
  await run("--gate", "firmware");
  const [gpu, nic, { dimms }, { drives }] = [
    cluster.hardware.model("node01").gpus[5],
    cluster.hardware.model("node02").nics[4],
    cluster.hardware.model("node03").host,
    cluster.hardware.model("node04").host,
  ];
  setFaults("gpu-lost@node01", "rail-vanished@node02", "dimm-missing@node03", "nvme-missing@node04");
  const { json } = await run("--keep-going", "--gate", "firmware,host,nvidia-smi,ibstat");

  const items = await itemsOf(out);
  expect(items).toMatchObject([
    { node: "node04", rack: "=B<b>", position: null, slot: "2", serial: drives[1].serial, action: "Reseat the drive" },
    { node: "node03", rack: "A2", position: "U4", slot: dimms[1].slot, serial: dimms[1].serial },
    {
      ...{ node: "node02", rack: "A2", position: "U30", part: "mlx5_4 (0000:9b:00.0)", action: "Reseat the adapter" },
      ...{ slot: "15", partNumber: "MCX75310AAS-NEAT", serial: `MT24${nic.guid.slice(-8).toUpperCase()}` },
      cables: [{ from: "node02 mlx5_4", to: `${nic.leaf.name} port ${nic.leaf.port}`, basis: "last read" }],
    },
    { node: "node01", rack: "A10", part: "GPU 5 (0000:ab:00.0)", serial: gpu.serial, kind: "reset" },
  ]);
  expect(items.map(({ isGone, chassisSerial }) => [isGone, /^SIM/.test(chassisSerial)])).toEqual(
    Array(4).fill([true, true]),
  );
  expect(await itemsOf(out, "--nodes", "node[01,05]")).toEqual([items[3]]);
  expect(json.findings.find(({ node }) => node === "node01")).toMatchObject({ rack: "A10", serial: gpu.serial });
  expect(readFileSync(json.reports.markdown, "utf8")).toMatch(
    new RegExp(`node01 .*Rack A10 U4, .*serial ${gpu.serial}`),
  );

  const [text, csv, html] = await Promise.all(
    [[], ["--csv"], ["--html"]].map((form) => ladder("worklist", out, ...form)),
  );
  for (const { stdout } of [text, csv, html]) for (const { serial } of items) expect(stdout).toContain(serial);
  const rows = parse(csv.stdout, { columns: true, bom: true });
  expect([rows[0].rack, rows[3].verify, html.stdout.includes("B<b>")]).toEqual(["'=B<b>", items[3].verify, false]);
});

test.concurrent("a reseat that did not help becomes a replacement, and an empty list is no pass", async () => {
  const { run, out, setFaults } = await site({ size: 2, faults: ["rail-down@node02"] });
  await run("--gate", "ibstat");
  expect((await type((await itemsOf(out))[0].verify)).code).toBe(1);
  const [again] = await itemsOf(out);
  expect(again.action).toBe("Replace the cable");
  setFaults();
  expect((await type(again.verify)).code).toBe(0);
  expect((await ladder("worklist", out)).stdout).toMatch(/no open repair\nNot everything has been measured/);
});

test.concurrent("a right cable is not moved, where its only peer on the leaf is a wrong one", async () => {
  const { run, out } = await site({ size: 4, faults: ["rails-swapped@node02", "remap-failed@node03,node04"] });
  await run("--keep-going");
  const [first, second] = await itemsOf(out);
  expect([first, second]).toMatchObject([
    { node: "node01", action: expect.stringMatching(/^Leave/) },
    { node: "node02", action: expect.stringMatching(/^Move mlx5_0 to leaf-1-rail-1 port 2, /) },
  ]);
});

test.concurrent.each([
  [
    "a link between switches",
    "uplink-slow",
    { node: null, cables: [{ from: expect.stringMatching(/^leaf.* port \d+$/) }] },
  ],
  ["an error under load", "link-flap@node02", { node: "node02", action: "Reseat the cable" }],
  ["a node that slows its unit", "slow-at-scale@node02", { node: "node02" }],
])("the repair of %s is proved by its command", async (_, fault, item) => {
  const { run, out, setFaults, status } = await site({ size: 6, faults: [fault], fabric: true });
  await run();
  const items = await itemsOf(out);
  expect(items).toMatchObject([item]);
  setFaults();
  for (const command of items[0].verify.split(" && ")) expect((await type(command)).code).toBe(0);
  expect((await status()).json.findings).toEqual([]);
});

test.each([
  ["node,rack\nn1,A\n", "no row for n2"],
  ["node,rack\nn1,A\nn2,\n", "racks.csv:3: expected the rack of n2"],
  ["node,rack\nn1,A\nn2,B\nN1,C\n", "racks.csv:4: n1 is listed twice"],
  ["host,cabinet\nn1,A\n", "expected a header row with the columns node, rack"],
])("the racks %j are refused", (text, complaint) => {
  const inventory = { cluster: "c", profile: "hgx-h100", nodes: ["n[1-2]"], racks: saved("racks.csv", text) };
  expect(() => loadInventory("inventory.yaml", JSON.stringify(inventory))).toThrow(complaint);
});
