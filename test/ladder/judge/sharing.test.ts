import fc from "fast-check";
import { expect, test } from "vitest";
import { groupBy } from "../../../ladder/collections.ts";
import { applyRules } from "../../../ladder/judge/apply-rules.ts";
import { byId } from "../../../ladder/judge/by-id.ts";
import { NO_PEERS } from "../../../ladder/judge/fleet.ts";
import { atLeast } from "../../../ladder/model/rule.ts";

const POOL = ["a", "b", "c"].flatMap((id) => [1, 9, null].map((value) => ({ id, value, part: `part ${value}` })));
const nodes = fc.array(fc.array(fc.constantFrom(...POOL), { maxLength: 3 }), { minLength: 20, maxLength: 40 });

test("lists are sorted by id alike, whatever lists came before", () => {
  fc.assert(
    fc.property(nodes, (lists) => {
      const sorted = lists.map(byId);
      expect(sorted).toEqual(lists.map((list) => groupBy(list, ({ id }) => id)));
    }),
    { seed: 2027 },
  );
});

test("a node's findings are the same whether or not other nodes with its measurements were judged before", () => {
  const rules = [
    { id: "a", limit: atLeast(5, "", ""), parts: 2 },
    { id: "b", limit: { text: "", judge: (_one, _peers, node) => Number(node()) % 2 === 0 }, parts: 0 },
    { id: "c", limit: atLeast(5, "", ""), parts: 0 },
  ].map((rule) => ({ title: "", remedy: "", ...rule }));
  const findings = (lists, passed) =>
    lists.map((list, node) => {
      const isSkipped = (check) => check === "c" && node % 3 === 0;
      return applyRules(list, rules, { gate: "", node: String(node), peers: NO_PEERS, isSkipped, passed }, true);
    });
  fc.assert(
    fc.property(nodes, (lists) => {
      const twice = lists.flatMap((list) => [list, list]);
      expect(findings(twice, new Map())).toEqual(findings(twice, undefined));
    }),
    { seed: 2027 },
  );
});
