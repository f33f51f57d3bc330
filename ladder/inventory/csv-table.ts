import { parse } from "csv-parse/sync";
import { InputError } from "../input-error.ts";
import { readExactText } from "./read-text.ts";

const MOST_MB = 16;

export interface TableRow {
  /** Empty where the row or the table lacks that column. */
  cell(column: string): string;
  complain(message: string): void;
}

export interface Table {
  /** The columns that it must have, in lower case. The first names a node. */
  columns: string[];
  optional?: string[];
  /** What one row is, as in "a cable". */
  row: string;
  isNode(cell: string): boolean;
}

/**
 * Reads a spreadsheet's CSV about nodes, row by row, and throws all complaints at once. Titles above the header, blank
 * rows and further columns are passed over.
 */
export function readTable(path: string, table: Table, read: (row: TableRow) => void): void {
  const { columns, optional = [], isNode } = table;
  const rows = readRows(path, columns);
  const titles = (row: string[]): string[] => row.map((cell) => cell.toLowerCase());
  const at = rows.findIndex(({ record }) => columns.every((column) => titles(record).includes(column)));
  if (at < 0) throw new InputError(`${path}: expected a header row with the columns ${columns.join(", ")}`);
  const header = titles(rows[at]?.record ?? []);
  const twice = [...columns, ...optional].find((column) => header.indexOf(column) !== header.lastIndexOf(column));
  if (twice) throw new InputError(`${path}: the header has two columns named ${twice}`);
  const isRow = (cells: string[]): boolean => cells.length >= columns.length && cells.some((one) => isNode(one.trim()));
  const holdsARow = (cell: string): boolean =>
    cell
      .split("\n")
      .slice(1)
      .some((line) => isRow(line.split(/[,;\t]/)));
  const problems: string[] = [];
  for (const [index, { record, info }] of rows.entries()) {
    const cell = (column = ""): string => record[header.indexOf(column)]?.trim() ?? "";
    const complain = (message: string): void => void problems.push(`${path}:${info.lines}: ${message}`);
    if (index < at && isNode(cell(columns[0]))) complain(`${table.row} stands above the header`);
    if (index <= at) continue;
    if (record.slice(header.length).some(Boolean))
      complain(`more cells than the header's ${header.length}. Put a cell that holds the separator in quotes`);
    else if (record.some(holdsARow))
      complain("a quotation mark further up has made one cell of several rows. Remove it");
    else read({ cell, complain });
  }
  if (problems.length) throw new InputError(problems.join("\n"));
}

type Row = { record: string[]; info: { lines: number } };

/** The one that divides the header. The others are plain text, such as the comma in a length of 3,5. */
function separatorOf(text: string, columns: string[]): string | undefined {
  for (const line of text.toLowerCase().split("\n", 1000)) {
    const separator = [",", ";", "\t"].find((one) => {
      const cells = line.split(one).map((cell) => cell.replaceAll('"', "").trim());
      return columns.every((column) => cells.includes(column));
    });
    if (separator) return separator;
  }
  return undefined;
}

function readRows(path: string, columns: string[]): Row[] {
  const text = readExactText(path, MOST_MB);
  const delimiter = separatorOf(text, columns);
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
