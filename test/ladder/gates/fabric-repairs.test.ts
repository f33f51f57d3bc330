import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { site } from "../../support/cli.ts";

const checksIn = ({ json }) => json.findings.map(({ outcome, check }) => `${outcome} ${check}`);

async function scanned(...faults) {
  const made = await site({ size: 2, fabric: true, links: true, faults });
  const scan = (...more) => made.run("--gate", "links,fabric", ...more);
  await scan();
  return { ...made, scan };
}

test.concurrent("a switch's wrong firmware does not pass by becoming unreadable", async () => {
  const { scan, patch } = await scanned("switch-firmware-skew@node01");
  for (const node of ["node01", "node02"]) patch(node, "tools/vendstat", "exit 255");
  expect(checksIn(await scan())).toEqual(["unjudged switch.firmware"]);
});

test.concurrent.for([
  ["a new optic in a node", ["module-replaced@node02"], []],
  ["a note on a node", [], ["--nodes", "node02", "--note", "fan replaced"]],
])("%s explains no failure of the fabric", async ([, faults, options]) => {
  const { scan, setFaults } = await scanned("no-subnet-manager@node01");
  setFaults(...faults);
  await scan(...options);
  expect(checksIn(await scan())).toEqual(["unjudged history.intermittent"]);
});

test.concurrent.for([
  ["", ["fail new.switch-errors"]],
  ["[LinkDownedCounter == 9]", []],
])("errors on a node's way to its leaf between runs, with %j", async ([losses, findings]) => {
  const { scan, cluster } = await scanned();
  const file = (name) => join(cluster.hardware.folder, "fabric", name);
  const [, guid] = /^Switch.*S-0*([0-9a-f]+).*leaf-1-rail-5/m.exec(readFileSync(file("topology"), "utf8"));
  const lines = [
    `Errors for 0x${guid} "leaf-1-rail-5"`,
    `   GUID 0x${guid} port 1: [PortRcvErrors == 40000] ${losses}`,
  ];
  const counted = ["bad=1", ...lines.map((line) => `echo '${line}'`)].join("\n");
  writeFileSync(file("errors"), readFileSync(file("errors"), "utf8").replace(/^bad=0.*$/m, `$&\n${counted}`));
  expect(checksIn(await scan())).toEqual(findings);
});
