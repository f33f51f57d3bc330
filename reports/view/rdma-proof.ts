import { distinct, groupBy } from "../../ladder/collections.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { isFinding, statusOf } from "../../ladder/judge/check.ts";
import { observedText } from "../finding-groups.ts";
import { worstOf } from "./checks.ts";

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
