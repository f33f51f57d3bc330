// What follows from a measurement's declaration alone, for every one that a probe declares.
import { expect, test } from "vitest";
import { recheck, rulesOf } from "../../../ladder/gates/catalogue.ts";
import { applyRules } from "../../../ladder/judge/apply-rules.ts";
import { changesIn } from "../../../ladder/judge/changes.ts";
import { compare } from "../../../ladder/judge/compare.ts";
import { difference, valuesOf } from "../../../ladder/judge/difference.ts";
import { NO_PEERS } from "../../../ladder/judge/fleet.ts";
import { acrossWindow } from "../../../ladder/judge/windows.ts";
import { atMost, judgedId } from "../../../ladder/model/rule.ts";
import { DECLARED, isWatchedUnderLoad } from "../../../ladder/probes/catalogue.ts";
import { loadInventory } from "../../../ladder/run/load-inventory.ts";

const { plan } = loadInventory("inventory.yaml", "{ cluster: c, profile: hgx-h100, nodes: [n1] }");
const [spec] = Object.values(plan.specs);
const compared = [...DECLARED.values()].filter(({ compared }) => compared !== "never");
const reading = ({ id, probe }, value) => ({ at: "2026-01-01", probes: [probe.name], measurements: [{ id, value }] });

test.for(compared.filter(({ kind }) => kind === "identity" || kind === "setting"))(
  "another $id is a change in an area, and a comparison names it",
  (declared) => {
    const [before, after] = [reading(declared, "1"), reading(declared, "2")];
    expect(changesIn(difference(valuesOf(before), after))).toMatchObject([
      { what: declared.kind, area: expect.any(String) },
    ]);
    const snapshot = ({ measurements }) => ({
      name: "",
      titles: {},
      nodes: { n1: { versions: measurements, gates: {} } },
    });
    expect(compare(snapshot(before), snapshot(after), 5).cohorts[0].changes).toEqual([
      { title: declared.title, before: "1", after: "2" },
    ]);
  },
);

/** These only help to understand another counter. */
const HELPERS = ["gpu.soft-thermal-time", "gpu.power-cap-time"];

test.for(compared.filter((one) => isWatchedUnderLoad(one) && one.kind !== "identity" && !HELPERS.includes(one.id)))(
  "another $id after a load comes before a rule of recheck",
  (declared) => {
    const window = { opening: reading(declared, 1), known: new Map() };
    const found = acrossWindow(window, reading(declared, 2));
    expect(found.map(({ value }) => value)).toEqual([declared.kind === "counter" ? 1 : 2]);
    expect(rulesOf(recheck, spec, plan).map(judgedId)).toContain(found[0].id);
  },
);

test.for([
  [{ kind: "part", label: "mlx5_0" }, "n1"],
  [{ kind: "link", label: "leaf-1/3 to spine-1/9", ends: ["leaf-1/3", "spine-1/9"] }, null],
  [{ kind: "switch", label: "leaf-1", guid: "0x1" }, null],
])("a fault of %j that n1 read blames %s", ([subject, node]) => {
  const context = { gate: "any", node: "n1", peers: NO_PEERS, isSkipped: () => false };
  const rule = { id: "errors", title: "Errors", limit: atMost(0, undefined, "the test"), remedy: "" };
  expect(applyRules([{ id: "errors", value: 1, subject }], [rule], context)).toMatchObject([{ outcome: "fail", node }]);
});
