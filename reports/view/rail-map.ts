import { groupBy } from "../../ladder/collections.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { statusOf } from "../../ladder/judge/check.ts";
import { worstStatus } from "../../ladder/model/outcome.ts";
import { subjectKey } from "../../ladder/model/subject.ts";
import { railPart } from "../../ladder/probes/rails.ts";
import { shortened } from "../../ladder/wording.ts";
import { switchName } from "../../parsers/ibnetdiscover.ts";
import { capped } from "./capped.ts";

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
