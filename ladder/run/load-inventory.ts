import { distinct, without } from "../collections.ts";
import { baseline } from "../gates/baseline.ts";
import { ladderOf, recheck, rulesOf, SHIPPED_GATES, UNWAIVABLE } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { soak } from "../gates/soak.ts";
import { InputError } from "../input-error.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { type LoadedInventory, networkGates, resolveInventory } from "../inventory/load.ts";
import { selectNodes } from "../inventory/nodes.ts";
import { NETWORK_GATES, type PlanNode, soakOf } from "../inventory/plan.ts";
import type { SiteCheck } from "../inventory/schemas/gates.ts";
import type { Inventory } from "../inventory/schemas/inventory.ts";
import { DEFAULT_POLICY, plainSpec } from "../inventory/specs.ts";
import type { KeyPath, YamlFile } from "../inventory/yaml-file.ts";
import { suggest } from "../wording.ts";

/** An inventory as a plan, or all its errors at once. */
export function loadInventory(path: string, text?: string): LoadedInventory {
  return resolveInventory(path, text, checkReferences);
}

/**
 * With the soak that the command line asks for, now or earlier in the same folder: one that was interrupted is still
 * owed. It never shortens the inventory's.
 */
export function withSoak(inventory: LoadedInventory, asked: string | undefined): LoadedInventory {
  const { plan } = inventory;
  if (asked === undefined) return inventory;
  if (plan.siteChecks.some(({ id }) => id === soak.id))
    throw new InputError(`--soak: a site check is called ${soak.id} too. Give it another id.`);
  const own = plan.soak?.duration ?? asked;
  const duration = durationSeconds(asked) >= durationSeconds(own) ? asked : own;
  return { ...inventory, plan: { ...plan, soak: { ...plan.soak, duration, asked } } };
}

/** Every profile has the same checks, though some do not apply to it. */
function checkIds(gates: Gate[]): string[] {
  const spec = plainSpec("hgx-h100");
  return distinct([...gates, baseline].flatMap((gate) => rulesOf(gate, spec, DEFAULT_POLICY).map(({ id }) => id)));
}

/** Complains of skips, waivers and site checks that name a gate, check or node that does not exist. */
function checkReferences(file: YamlFile<Inventory>, nodes: PlanNode[]): void {
  if (!file.wellFormed("siteChecks") || !file.wellFormed("dcgm") || !file.wellFormed("soak")) return;
  const { siteChecks, dcgm, skip, waivers } = file.data;
  const optional = { dcgm, soak: soakOf(file.data.soak), ...networkGates(file.data) };
  for (const [index, check] of siteChecks.entries()) {
    checkSiteCheck(
      file,
      ["siteChecks", index],
      check,
      ladderOf({ ...optional, siteChecks: siteChecks.slice(0, index) }),
    );
  }
  if (file.wellFormed("versions") && file.wellFormed("groups")) checkSitePins(file);
  // Any run may be given --soak.
  const gates = ladderOf({ ...optional, soak: optional.soak ?? soakOf("1h"), siteChecks });
  const checks = skip?.length || waivers?.length ? checkIds(gates) : [];
  const known = (path: KeyPath, id: string, ids: string[]): void => {
    if (UNWAIVABLE.includes(id)) file.complain(path, `${id} cannot be waived or skipped`);
    else if (!ids.includes(id)) file.complain(path, `"${id}" is unknown; ${suggest(id, ids)}`);
  };
  for (const [index, { gate, check, nodes: hostlist }] of file.wellFormed("skip") ? skip.entries() : []) {
    if (!gate && !check) file.complain(["skip", index], "expected a gate, a check or both");
    const own = gates.filter(({ id }) => id === gate);
    if (gate)
      known(
        ["skip", index, "gate"],
        gate,
        gates.map(({ id }) => id),
      );
    if (check) known(["skip", index, "check"], check, own.length ? checkIds(own) : checks);
    if (hostlist && nodes.length) file.at(["skip", index, "nodes"], () => selectNodes(hostlist, nodes));
  }
  for (const [index, { node, check, part, expires }] of file.wellFormed("waivers") ? waivers.entries() : []) {
    known(["waivers", index, "check"], check, checks);
    if (node === undefined && !part)
      file.complain(
        ["waivers", index, "node"],
        "missing; expected a node or a hostlist, or for a switch or a link its name under `part`",
      );
    if (node !== undefined && nodes.length) file.at(["waivers", index, "node"], () => selectNodes(node, nodes));
    if (new Date(expires).toJSON()?.slice(0, 10) !== expires)
      file.complain(["waivers", index, "expires"], `${expires} is no date`);
  }
}

/** A pin that no site check reads would pass any version. */
function checkSitePins(file: YamlFile<Inventory>): void {
  const { siteChecks, versions, groups } = file.data;
  const captured = siteChecks.flatMap((check) => Object.keys(check.versions));
  const places = [
    { path: [], versions },
    ...Object.entries(groups).map(([name, own]) => ({ ...own, path: ["groups", name] })),
  ];
  for (const { path, versions: pins } of places)
    for (const name of without(Object.keys(pins.site), captured))
      file.complain(
        [...path, "versions", "site", name],
        `no site check captures this version${captured.length ? `; ${suggest(name, captured)}` : ""}`,
      );
}

function checkSiteCheck(file: YamlFile<Inventory>, path: KeyPath, check: SiteCheck, earlier: Gate[]): void {
  const earlierGates = earlier.map(({ id }) => id);
  const places = without(earlier, [soak, recheck]).map(({ id }) => id);
  // A site may have had a check of such a name for longer than the gate has existed.
  const reserved = without<string>(
    SHIPPED_GATES.map(({ id }) => id),
    [...NETWORK_GATES, soak.id],
  );
  if ([...earlierGates, ...reserved].includes(check.id))
    file.complain([...path, "id"], `${check.id} is another gate's id`);
  if (!places.includes(check.after))
    file.complain([...path, "after"], `"${check.after}" is unknown; ${suggest(check.after, places)}`);
  if (check.number && (check.number.min === undefined) === (check.number.max === undefined)) {
    file.complain([...path, "number"], "expected either min or max");
  }
  file.at([...path, "deadline"], () => durationSeconds(check.deadline));
  for (const pattern of [...Object.values(check.versions), ...(check.number ? [check.number.pattern] : [])]) {
    try {
      if (new RegExp(`${pattern}|`).exec("")?.length !== 2)
        file.complain(path, `expected one capture group in ${pattern}`);
    } catch (error) {
      file.complain(path, (error as Error).message);
    }
  }
}
