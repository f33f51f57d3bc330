import { parse } from "csv-parse/sync";
import { pciAddress } from "../../parsers/pci.ts";
import { InputError } from "../input-error.ts";
import type { Cable, SwitchCable } from "./plan.ts";
import { readExactText } from "./read-text.ts";

const COLUMNS = ["node", "rail", "leaf", "port"];
const MOST_MB = 16;

/** A spreadsheet may save 5 as 5.0. */
const PORT_NUMBER = /^\d+([.,]0+)?$/;
/** As swp12s0 or Ethernet1/3/1. */
const PORT_NAME = /^(?=.*\d)[a-z][\w/:.-]*$/i;

/**
 * Titles above the header, blank rows and further columns are passed over. A row with a port's number in place of a rail,
 * whose first cell is no node, is a link between two switches.
 */
export function readCablePlan(path: string, nodes: string[]): { ofRails: Cable[]; betweenSwitches: SwitchCable[] } {
  const rows = readRows(path);
  const titles = (row: string[]): string[] => row.map((cell) => cell.toLowerCase());
  const header = rows.findIndex(({ record }) => COLUMNS.every((column) => titles(record).includes(column)));
  if (header < 0) throw new InputError(`${path}: expected a header row with the columns ${COLUMNS.join(", ")}`);
  const columns = titles(rows[header]?.record ?? []);
  const twice = COLUMNS.find((column) => columns.indexOf(column) !== columns.lastIndexOf(column));
  if (twice) throw new InputError(`${path}: the header has two columns named ${twice}`);

  const names = new Map(nodes.map((name) => [name.toLowerCase(), name]));
  const cables = new Map<string, Cable>();
  const links = new Map<string, SwitchCable>();
  const problems: string[] = [];
  const isNode = (cell = ""): boolean => names.has(cell.trim().toLowerCase());
  const isRow = (cells: string[]): boolean => cells.length >= COLUMNS.length && cells.some((cell) => isNode(cell));
  const holdsARow = (cell: string): boolean =>
    cell
      .split("\n")
      .slice(1)
      .some((line) => isRow(line.split(/[,;\t]/)));
  for (const { record, info } of rows.slice(0, header))
    if (isNode(record[columns.indexOf("node")]))
      problems.push(`${path}:${info.lines}: a cable stands above the header`);
  for (const { record, info } of rows.slice(header + 1)) {
    const [name = "", adapter = "", leaf = "", port = ""] = COLUMNS.map((column) =>
      record[columns.indexOf(column)]?.trim(),
    );
    const node = names.get(name.toLowerCase());
    const rail = pciAddress(adapter) ?? adapter.toLowerCase();
    const key = `${name.toLowerCase()} ${rail}`;
    const complain = (message: string): number => problems.push(`${path}:${info.lines}: ${message}`);
    if (record.slice(columns.length).some(Boolean))
      complain(`more cells than the header's ${columns.length}. Put a cell that holds the separator in quotes`);
    else if (record.some(holdsARow))
      complain("a quotation mark further up has made one cell of several rows. Remove it");
    else if (!node && !(name && PORT_NUMBER.test(rail))) complain(`node "${name}" is not in the inventory`);
    else if (!rail || !leaf) complain("expected a rail and a leaf");
    else if (!PORT_NUMBER.test(port) && !(node && PORT_NAME.test(port)))
      complain(`expected a port number, found "${port}"`);
    else if ((node ? cables : links).has(key)) complain(`${node ?? name} ${rail} is listed twice`);
    else if (node)
      cables.set(key, { node, rail, leaf, port: PORT_NUMBER.test(port) ? Number.parseInt(port, 10) : port });
    else links.set(key, [name, Number.parseInt(rail, 10), leaf, Number.parseInt(port, 10)]);
  }
  if (problems.length || !(cables.size + links.size))
    throw new InputError(problems.join("\n") || `${path}: no cable is listed`);
  return { ofRails: [...cables.values()], betweenSwitches: [...links.values()] };
}

type Row = { record: string[]; info: { lines: number } };

/** The one that divides the header. The others are plain text, such as the comma in a length of 3,5. */
function separatorOf(text: string): string | undefined {
  for (const line of text.toLowerCase().split("\n", 1000)) {
    const separator = [",", ";", "\t"].find((one) => {
      const cells = line.split(one).map((cell) => cell.replaceAll('"', "").trim());
      return COLUMNS.every((column) => cells.includes(column));
    });
    if (separator) return separator;
  }
  return undefined;
}

function readRows(path: string): Row[] {
  const text = readExactText(path, MOST_MB);
  const delimiter = separatorOf(text);
  if (!delimiter) return [];
  try {
    const options = {
      delimiter,
      trim: true,
      relax_column_count: true,
      skip_records_with_empty_values: true,
      info: true,
    };
    return parse(text, options) as unknown as Row[];
  } catch (error) {
    throw new InputError(`${path}: ${(error as Error).message}`);
  }
}
