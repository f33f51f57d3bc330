import { join } from "node:path";
import { expect } from "vitest";
import { everyCheck, ladder, scratch } from "./cli.ts";

export function demo(...args) {
  return ladder("demo", "--out", join(scratch(), "out"), "--no-pdf", "--json", ...args);
}

/** Runs one gate with one fault on node03 of four, and expects this outcome, check and part, and no other node blamed. */
export async function expectCaught([fault, gate, outcome, check, part, blamed = ["node03"]]) {
  const gates = gate === "recheck" ? "nccl-1node,recheck" : gate;
  const { code, json } = await demo("--size", 4, "--inject", `${fault}@node03`, "--gate", gates);
  const finding = everyCheck(json).find((one) => one.check === check && one.outcome === outcome);
  expect(everyCheck(json)).toContainEqual(expect.objectContaining({ gate, outcome, check }));
  expect(finding.part ?? "").toMatch(part ?? "");
  expect([...new Set(json.findings.map(({ node }) => node))].sort()).toEqual(blamed);
  expect([code, json.verdict]).toEqual(outcome === "fail" ? [1, "fail"] : [3, "incomplete"]);
  const later = json.gates.slice(json.gates.findIndex(({ id }) => id === gate) + 1, -1);
  if (outcome !== "unjudged") expect(later.filter(({ status }) => status !== "blocked")).toEqual([]);
  return json;
}
