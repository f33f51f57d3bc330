import { distinct, flattened, groupBy } from "../../ladder/collections.ts";
import { rulesOfAllGroups } from "../../ladder/gates/catalogue.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { isFinding, statusOf } from "../../ladder/judge/check.ts";
import { worstStatus } from "../../ladder/model/outcome.ts";
import { count, shortened } from "../../ladder/wording.ts";
import { observedText } from "../finding-groups.ts";
import { capped } from "./capped.ts";
import { checksOf } from "./checks.ts";

const ALSO_VERSIONS = ["fabric-manager.version", "driver.flavour"];

/** Each version with how many parts have it, and the nodes that deviate. */
export function matrixView({ plan, gates }: Acceptance): object {
  // The switches' firmware stands beside the picture of the fabric.
  const rows = gates
    .filter(({ gate }) => gate.kind !== "scan")
    .flatMap(({ gate, cells }) => {
      const rules = rulesOfAllGroups(gate, plan);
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
