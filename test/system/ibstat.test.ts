import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ibstatOutput } from "../../fixtures/render/infiniband.ts";
import { parseIbstat } from "../../parsers/ibstat.ts";
import { site } from "../support/cli.ts";
import { lacks, which } from "../support/needs.ts";

/** Lets the real ibstat read the node's simulated /sys, after adding the files that only it wants. */
function useRealIbstat({ cluster, patch }) {
  const classes = join(cluster.hardware.nodeFolder("node01"), "root/sys/class");
  mkdirSync(join(classes, "infiniband"), { recursive: true });
  for (const { name, type, guid } of cluster.hardware.model("node01").nics) {
    const grouped = guid.replace(/(.{4})(?=.)/g, "$1:");
    const port = {
      lid: "0x1",
      lid_mask_count: 0,
      sm_lid: "0x1",
      sm_sl: 0,
      cap_mask: "0xa751e848",
      "gids/0": `fe80:0000:0000:0000:${grouped}`,
      "pkeys/0": "0xffff",
    };
    const files = {
      node_type: "1: CA",
      hw_rev: "0x0",
      hca_type: type,
      sys_image_guid: grouped,
      ...Object.fromEntries(Object.entries(port).map(([file, value]) => [`ports/1/${file}`, value])),
    };
    for (const [file, value] of Object.entries(files)) {
      mkdirSync(join(classes, "infiniband", name, file, ".."), { recursive: true });
      writeFileSync(join(classes, "infiniband", name, file), `${value}\n`);
    }
  }
  const script = `exec unshare -m sh -c 'mount --bind ${classes} /sys/class && exec ${which("ibstat")}'`;
  patch("node01", "tools/ibstat", script);
  return execFileSync("sh", ["-c", script], { encoding: "utf8" });
}

describe.skipIf(lacks("namespaces", "ibstat"))("the real ibstat on a fake sysfs", () => {
  test.each([
    ["unused-port-down", []],
    ["rail-down", [["rail.state", "Down/Polling"]]],
    ["rail-no-sm", [["rail.state", "Initializing/LinkUp"]]],
    ["rail-half-rate", [["rail.rate", 200]]],
    ["rail-vanished", [["rail.state", "missing"]]],
  ])("%s: the gate judges it rightly, and the simulator prints the same", async (fault, expected) => {
    const place = await site({ size: 1, faults: [`${fault}@node01`] });
    const byName = (text) => parseIbstat(text).ports.toSorted((a, b) => a.ca.localeCompare(b.ca));
    expect(byName(ibstatOutput(place.cluster.hardware.model("node01")))).toEqual(byName(useRealIbstat(place)));
    const { json } = await place.run("--gate", "ibstat");
    expect(json.findings.map(({ check, observed }) => [check, observed])).toEqual(expected);
  });

  test("with no adapter it prints nothing and exits 0, and every rail is missing", async () => {
    const place = await site({ size: 1 });
    const { hardware } = place.cluster;
    hardware.install([{ ...hardware.model("node01"), nics: [] }]);
    expect(useRealIbstat(place)).toBe("");
    const { json } = await place.run("--gate", "ibstat");
    expect(json.findings.map(({ outcome, observed }) => `${outcome} ${observed}`)).toEqual(
      Array(8).fill("fail missing"),
    );
  });
});
