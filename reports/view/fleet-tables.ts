import { distinct, flattened, groupBy } from "../../ladder/collections.ts";
import { rulesOf } from "../../ladder/gates/catalogue.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { isFinding, statusOf } from "../../ladder/judge/check.ts";
import { worstStatus } from "../../ladder/model/outcome.ts";
import { subjectKey } from "../../ladder/model/subject.ts";
import { railPart } from "../../ladder/probes/rails.ts";
import { count } from "../../ladder/wording.ts";
import { switchName } from "../../parsers/ibnetdiscover.ts";
import { observedText } from "../finding-groups.ts";
import { checksOf, worstOf } from "./checks.ts";
import { capped, MARKS, shortened } from "./marks.ts";

const MOST_NODES_ONE_BY_ONE = 32;

/** A row for each node, in two columns; in a large cluster, a row for each set of nodes that stand alike. */
export function gridView({ plan, gates }: Acceptance): object {
  const rows = plan.nodes.map(({ name }) => ({
    nodes: name,
    cells: gates.map(({ cells }) => cells.get(name)?.status ?? "pending"),
  }));
  const grouped = rows.length > MOST_NODES_ONE_BY_ONE;
  const alike = [...groupBy(rows, ({ cells }) => cells.join()).values()].map((same) => ({
    nodes: shortened(toHostlist(same.map(({ nodes }) => nodes)), 400),
    size: same.length,
    cells: same[0]?.cells,
  }));
  const half = rows.length > 4 ? Math.ceil(rows.length / 2) : rows.length;
  const shown = capped(alike, 150);
  const used = new Set(rows.flatMap(({ cells }) => cells));
  return {
    grouped,
    gates: gates.map(({ gate }) => gate.id),
    columns: grouped ? [shown.rows] : [rows.slice(0, half), rows.slice(half)].filter((column) => column.length),
    more: grouped ? shown.more : 0,
    legend: Object.keys(MARKS).filter((status) => used.has(status as keyof typeof MARKS)),
  };
}

const ALSO_VERSIONS = ["fabric-manager.version", "driver.flavour"];

/** Each version with how many parts have it, and the nodes that deviate. */
export function matrixView({ plan, gates }: Acceptance): object {
  // The switches' firmware stands beside the picture of the fabric.
  const rows = gates
    .filter(({ gate }) => gate.kind !== "scan")
    .flatMap(({ gate, cells }) => {
      const rules = Object.values(plan.specs).flatMap((spec) => rulesOf(gate, spec, plan));
      const ids = new Set(
        rules.filter(({ id, limit }) => limit?.pins || (limit && ALSO_VERSIONS.includes(id))).map(({ id }) => id),
      );
      const checks = ids.size ? flattened([...cells.values()].map((cell) => checksOf(cell, ids))) : [];
      // The eight GPUs or six power supplies behind a BMC are one row.
      const item = ({ check, title, like }: (typeof checks)[number]): string =>
        check === "redfish.version" && like
          ? `Redfish ${like.replace(/\d+$/, "n")}`
          : `${title}${like ? `, ${like}` : ""}`;
      return [...groupBy(checks, item)].map(([name, same]) => {
        const versions = [...groupBy(same, (check) => `${observedText(check)} ${statusOf(check)}`).values()].sort(
          (a, b) => b.length - a.length,
        );
        const shown = versions.map((own) => {
          const nodes = distinct(own.flatMap(({ node }) => node ?? []));
          const deviates = own.some(isFinding);
          return {
            version: shortened(observedText(own[0] ?? { observed: null }), 120),
            status: worstStatus(own.map(statusOf)),
            deviates,
            hosts: toHostlist(nodes),
            nodes: deviates
              ? shortened(toHostlist(nodes), 200)
              : `${own.length > nodes.length ? `${count(own.length, "part")} of ` : ""}${count(nodes.length, "node")}`,
          };
        });
        return {
          name,
          gate: gate.id,
          basis: same.some(({ typed }) => typed) ? "a pin" : same[0]?.rule.limit?.pins ? "agreement" : "a rule",
          versions: capped(shown, 6),
        };
      });
    });
  return capped(rows, 120);
}

/** Nodes whose rails reach the same leaves and stand alike share a row, so a swapped cable stands out. */
export function railMapView({ gates, targets }: Acceptance): object | undefined {
  const cells = gates.find(({ gate }) => gate.id === "ibstat")?.cells;
  const nodes = [...targets.values()].flatMap(({ name, rails }) => {
    const cell = cells?.get(name);
    if (!cell?.result || cell.status === "stale" || !rails.length) return [];
    const own = rails.map(({ name: declared, port }) => ({
      leaf: port?.leaf
        ? shortened(switchName(port.leaf.name), 40)
        : port
          ? port.active
            ? "not read"
            : "no link"
          : "missing",
      guid: port?.leaf?.guid,
      status: worstStatus([
        "pass",
        ...cell.findings
          .filter(
            (check) => !check.part || subjectKey(check) === subjectKey({ subject: railPart({ name: declared, port }) }),
          )
          .map(statusOf),
      ]),
    }));
    return { name, rails: own, declared: rails.map((rail) => rail.name.replace(/^0000:/, "")) };
  });
  const tables = [...groupBy(nodes, ({ declared }) => declared.join()).values()].map((same) => ({
    rails: same[0]?.declared,
    ...capped(
      [...groupBy(same, ({ rails }) => JSON.stringify(rails)).values()].map((alike) => ({
        nodes: toHostlist(alike.map(({ name }) => name)),
        rails: alike[0]?.rails,
      })),
      80,
    ),
  }));
  return tables.length ? tables : undefined;
}

/** For each multi-node gate: what the hosts' logs prove, with a line that proves it and those that break it. */
export function rdmaView(acceptance: Acceptance): object[] {
  const { gates } = acceptance;
  return gates
    .filter(({ gate }) => gate.kind === "group")
    .flatMap(({ gate }) => {
      const rows = ["nccl.transport", "nccl.gpudirect", "nccl.adapters", "nccl.nvlink-path"].flatMap((id) =>
        [...groupBy(worstOf(acceptance, gate.id, id), (check) => `${statusOf(check)} ${observedText(check)}`).values()]
          .slice(0, 6)
          .flatMap((same) => {
            const [first] = same;
            const nodes = distinct(same.flatMap(({ node }) => node ?? []));
            if (!first) return [];
            const quote = isFinding(first) || id === "nccl.gpudirect" ? first.quote : undefined;
            return {
              title: first.title,
              status: statusOf(first),
              observed: observedText(first),
              nodes: toHostlist(nodes),
              quote,
            };
          }),
      );
      return rows.length ? { gate: gate.id, rows } : [];
    });
}
