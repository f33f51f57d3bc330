import { dirname } from "node:path/posix";
import { cached } from "../../ladder/collections.ts";
import type { Mask } from "../../ladder/inventory/private-text.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Check } from "../../ladder/judge/check.ts";
import { subjectKey } from "../../ladder/model/subject.ts";
import { readEvidence, type StoredCommand } from "../../ladder/record/evidence-file.ts";
import { pciAddressesIn } from "../../parsers/pci.ts";
import { plain } from "../../parsers/text.ts";
import { groupFindings, observedText } from "../finding-groups.ts";
import { type Asset, serialsFor } from "./assets.ts";
import { capped, shortened } from "./marks.ts";

const CONTEXT_LINES = 14;
const MOST_EXCERPTS = 1500;

interface Excerpt {
  file: string;
  command: string;
  lines: { text: string; hit: boolean }[];
}

/** The lines of output behind a finding: within its part's stretch of the output, the line that shows its value. */
function excerptOf(check: Check, read: (path: string) => StoredCommand[], mask: Mask): Excerpt | undefined {
  if (!check.evidence) return undefined;
  // What a host's own log showed is in a file beside the launcher's.
  const files = [check.evidence, ...(check.node ? [`${dirname(check.evidence)}/log-${check.node}.txt`] : [])];
  const commandIn = (path: string): StoredCommand | undefined => read(path).find(({ name }) => name === check.command);
  const file = files.find(commandIn) ?? check.evidence;
  const command = commandIn(file);
  if (!command) return { file, command: "", lines: [] };
  const all = mask(plain(`${command.stdout}\n${command.stderr}`), check.gate)
    .trim()
    .split("\n");
  const find = (needle: string | undefined, from = 0): number =>
    needle ? all.findIndex((line, index) => index >= from && line.toLowerCase().includes(needle.toLowerCase())) : -1;
  const start = Math.max(
    0,
    [check.quote?.replace(/^\S+ (?=Channel)/, ""), pciAddressesIn(subjectKey(check))[0], check.part ?? undefined]
      .map((needle) => find(needle))
      .find((at) => at >= 0) ?? 0,
  );
  const value = typeof check.observed === "number" ? check.observed.toString() : check.observed?.split(/[/,]/)[0];
  const hit = [SHOWN_BY[check.check], value].map((needle) => find(needle, start)).find((at) => at >= 0) ?? start;
  const from = Math.max(0, hit - CONTEXT_LINES / 2);
  return {
    file,
    command: `${command.name} (${command.ending})`,
    lines: all
      .slice(from, from + CONTEXT_LINES)
      .map((text, index) => ({ text: shortened(text, 220), hit: from + index === hit })),
  };
}

/** Where a check's value is not spelt out in the output as the report words it. */
const SHOWN_BY: Record<string, string> = {
  "gpu.count": "attached_gpus",
  "gpu.persistence": "persistence_mode",
  "gpu.mig": "current_mig",
  "gpu.ecc-mode": "current_ecc",
  "gpu.ecc-errors": "dram_uncorrectable",
  "gpu.memory-repair": "remapped_row_pending",
  "gpu.pcie-gen": "max_link_gen",
  "gpu.pcie-width": "current_link_width",
  "gpu.power-limit": "current_power_limit",
  "rail.rate": "Rate:",
};

/** The findings in groups. Paper gets the first rows of each, and the page all of them with their evidence. */
export function faultsView({ findings, record, history }: Acceptance, assets: Asset[], forPrint: boolean): object {
  const assetOf = new Map(assets.map((asset) => [asset.node, asset]));
  const files = new Map<string, StoredCommand[]>();
  const read = (path: string): StoredCommand[] => {
    if (files.size > 8) files.clear();
    return cached(files, path, () => readEvidence(record.folder, path));
  };
  let excerpts = 0;
  const all = groupFindings(findings);
  const groups = capped(all, forPrint ? 60 : all.length);
  const rowsEach = forPrint ? Math.max(4, Math.min(40, Math.floor(300 / all.length))) : 2000;
  return {
    more: groups.more,
    groups: groups.rows.map(({ members, heading, ...group }) => {
      const { rows, more } = capped(members, forPrint && group.status === "unjudged" ? 3 : rowsEach);
      return {
        ...group,
        heading: shortened(heading, 300),
        more,
        rows: rows.map((check, index) => ({
          node: check.node,
          nodes: (check.node ? [check.node] : (check.hosts ?? [])).join(" "),
          rack: assetOf.get(check.node ?? "")?.rack,
          serials: serialsFor(assetOf.get(check.node ?? ""), check),
          part: check.part && shortened(check.part, 300),
          observed: shortened(observedText(check), 400),
          limit: check.limit,
          excerpt: forPrint
            ? undefined
            : index < 3 || excerpts++ < MOST_EXCERPTS
              ? excerptOf(check, read, history.terms.mask ?? String)
              : check.evidence && { file: check.evidence },
        })),
      };
    }),
  };
}
