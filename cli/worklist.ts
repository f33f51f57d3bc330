import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { selectedNames } from "../ladder/inventory/nodes.ts";
import { judgeRecord, narrowed } from "../ladder/judge/acceptance.ts";
import { readRecord } from "../ladder/record/read.ts";
import { count } from "../ladder/wording.ts";
import { cableText } from "../reports/work/cables.ts";
import { type Item, itemPlace, labelsOf, worklistOf } from "../reports/work/worklist.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

function printItem(terminal: Terminal, item: Item, number: number): void {
  const { node, hosts, chassisSerial, action, part, cables, title, found, verify } = item;
  const where = [
    itemPlace(item),
    node ?? `No one node (it holds up ${hosts})`,
    chassisSerial && `chassis ${chassisSerial}`,
  ];
  terminal.line(["heading", `\n${number}. ${where.filter(Boolean).join("  ")}`]);
  const rows = [
    ["Do", action],
    ["Part", [part, labelsOf(item)].filter(Boolean).join("; ")],
    ...cables.map((cable) => ["Cable", cableText(cable)]),
    ...found.map((line) => ["Found", `${title}, ${line}`]),
    ["Prove it", verify],
  ];
  for (const [name = "", text] of rows) if (text) terminal.line(["quiet", `   ${name.padEnd(10)}`], text);
}

export async function worklist(
  io: Io,
  folder: string,
  flags: { nodes?: string; json?: boolean; csv?: boolean; html?: boolean },
): Promise<number> {
  const whole = judgeRecord(readRecord(folder));
  const nodes = selectedNames(flags.nodes, whole.plan.nodes);
  const items = worklistOf(whole, nodes);
  if (flags.json) printJson(io, { items });
  else if (flags.csv) io.stdout.write((await import("../reports/exports/csv.ts")).worklistCsv(items));
  else if (flags.html) io.stdout.write((await import("../reports/html.ts")).worklistPage(whole, items));
  else {
    const terminal = new Terminal(io.stdout);
    const scope = nodes ? ` on ${toHostlist(nodes)}` : "";
    terminal.line([
      "heading",
      `${whole.plan.cluster}: ${items.length ? count(items.length, "open repair") : "no open repair"}${scope}`,
    ]);
    for (const [index, item] of items.entries()) printItem(terminal, item, index + 1);
    // An empty list must not read as a pass.
    const asked = nodes ? narrowed(whole, nodes) : whole;
    if (!items.length && asked.verdict === "incomplete")
      terminal.line(["warn", "Not everything has been measured and judged. `ladder status` says what is left."]);
  }
  return EXIT.passed;
}
