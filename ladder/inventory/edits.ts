import { distinct, groupBy, without } from "../collections.ts";
import { some } from "../wording.ts";
import { toHostlist } from "./hostlist.ts";
import { loadImageOf, type Plan, runsAsTenant, tenancyOf } from "./plan.ts";
import { isPublicSetting } from "./private-text.ts";

/** The terms whose values the reports must not show. */
function privateTerms({ nccl, siteChecks, soak }: Plan): [string, string][] {
  const settings = Object.entries(nccl.env).filter((entry) => !isPublicSetting(...entry));
  return [
    ...settings.map(([name, value]): [string, string] => [`nccl env ${name}`, JSON.stringify(value)]),
    ...siteChecks.flatMap(({ id, command, showCommand }): [string, string][] =>
      showCommand ? [] : [[`site check ${id} command`, command]],
    ),
    ...(soak?.command ? [["soak command", soak.command] as [string, string]] : []),
  ];
}

/** Skips, waivers and exclusions. */
export function exceptionTermsOf({ skip, waivers, nodes: all }: Plan): [string, string][] {
  return [
    ...skip.map(({ gate, check, nodes, reason }): [string, string] => [
      `skip of ${check ?? gate}${nodes ? ` on ${toHostlist(nodes)}` : ""}`,
      reason,
    ]),
    ...waivers.map(({ node, check, part, expires, worst, observed }): [string, string] => [
      `waiver of ${check} on ${[node, part].filter(Boolean).join(" ")}`,
      `until ${expires}${worst === undefined ? "" : `, as far as ${worst}`}${observed ? `, for ${observed.join(" or ")}` : ""}`,
    ]),
    ...all.flatMap(({ name, excluded }): [string, string][] => (excluded ? [[`exclusion of ${name}`, excluded]] : [])),
  ];
}

/** The rest of a plan that decides an outcome, as named values. */
function termsOf(plan: Plan): Map<string, string | string[]> {
  const terms = new Map<string, string | string[]>();
  const flatten = (name: string, value: unknown): void => {
    if (value && typeof value === "object" && !Array.isArray(value))
      for (const [key, inner] of Object.entries(value)) flatten(`${name} ${key}`, inner);
    else if (Array.isArray(value)) terms.set(name.trim(), value.map(String));
    else if (value !== undefined && value !== null && String(value)) terms.set(name.trim(), String(value));
  };
  for (const [group, { profile, limits, versions, virtual, rails, notApplicable, traits, linkLayer }] of Object.entries(
    plan.specs,
  )) {
    const values = Object.fromEntries(Object.entries(limits).map(([id, { value }]) => [id, value]));
    flatten(group === "default" ? "" : `group ${group}:`, {
      profile,
      limit: values,
      pin: versions,
      virtual,
      rails,
      linkLayer,
      "not applicable": notApplicable,
      trait: traits,
    });
  }
  const { xids, maxAge, regressionTolerance, nccl, cabling } = plan;
  flatten("", {
    Xid: xids,
    maxAge,
    regressionTolerance,
    nccl: { ...nccl, env: Object.fromEntries(Object.entries(nccl.env).filter((entry) => isPublicSetting(...entry))) },
    cabling,
    dcgm: plan.dcgm?.level,
    gate: { links: plan.links && "on", fabric: plan.fabric && "on", rdma: plan.rdma && "on" },
    fabric: plan.fabric,
    rdma: plan.rdma,
    "load pods": { image: runsAsTenant(plan) ? (loadImageOf(plan) ?? "none") : undefined, ...tenancyOf(plan) },
    soak: { ...plan.soak, asked: undefined },
    nodes: toHostlist(plan.nodes.map(({ name }) => name)),
    "nodes with a BMC": toHostlist(plan.nodes.flatMap(({ name, bmc }) => (bmc ? name : []))),
  });
  for (const field of ["unit", "group"] as const) {
    const sets = groupBy(plan.nodes, (node) => node[field]);
    for (const [name, nodes] of sets.size > 1 ? sets : [])
      terms.set(`${field} ${name}`, toHostlist(nodes.map((node) => node.name)));
  }
  for (const { id, command, number, exitCode, versions, dependsOn } of plan.siteChecks)
    flatten(`site check ${id}`, { command, exitCode, ...number, versions, dependsOn });
  for (const { node, rail, leaf, port } of plan.cables ?? [])
    terms.set(`cable ${node} ${rail}`, `${leaf} port ${port}`);
  for (const [from, port, to, itsPort] of plan.switchCables ?? [])
    terms.set(`cable ${from} port ${port}`, `${to} port ${itsPort}`);
  return new Map([...terms, ...privateTerms(plan)]);
}

const LONGEST_LIST_IN_FULL = 3;

/** A long list is told by what it lost and gained. */
function fromTo(then: string | string[], now: string | string[]): string {
  if (typeof then === "string" || typeof now === "string" || Math.max(then.length, now.length) <= LONGEST_LIST_IN_FULL)
    return `${String(then) || "none"} to ${String(now) || "none"}`;
  const [lost, gained] = [without(then, now), without(now, then)];
  const how = [lost.length && `without ${some(lost, 3)}`, gained.length && `with ${some(gained, 3)}`].filter(Boolean);
  return `${then.length} to ${now.length}, ${how.join(", ") || "in another order"}`;
}

/** How the terms of one plan differ from those of an earlier one. */
export function editsBetween(before: Plan, after: Plan, { leaveOutExceptions = false } = {}): string[] {
  if (before === after) return [];
  const all = (plan: Plan): ReturnType<typeof termsOf> =>
    new Map([...termsOf(plan), ...(leaveOutExceptions ? [] : exceptionTermsOf(plan))]);
  const [then, now] = [all(before), all(after)];
  const hidden = new Map([before, after].flatMap(privateTerms));
  return distinct([...then.keys(), ...now.keys()]).flatMap((name) => {
    const [old, fresh] = [then.get(name), now.get(name)];
    if (String(old) === String(fresh)) return [];
    if (hidden.has(name)) return `${name} ${!then.has(name) ? "added" : now.has(name) ? "changed" : "removed"}`;
    if (old === undefined) return `${name} added: ${String(fresh) || "none"}`;
    return fresh === undefined ? `${name} removed (it was ${String(old) || "none"})` : `${name}: ${fromTo(old, fresh)}`;
  });
}
