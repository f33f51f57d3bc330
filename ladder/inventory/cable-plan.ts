import { pciAddress } from "../../parsers/pci.ts";
import { InputError } from "../input-error.ts";
import { readTable } from "./csv-table.ts";
import type { Cable, SwitchCable } from "./plan.ts";

const COLUMNS = ["node", "rail", "leaf", "port"];

/** A spreadsheet may save 5 as 5.0. */
const PORT_NUMBER = /^\d+([.,]0+)?$/;
/** As swp12s0 or Ethernet1/3/1. */
const PORT_NAME = /^(?=.*\d)[a-z][\w/:.-]*$/i;

/** A row with a port's number in place of a rail, whose first cell is no node, is a link between two switches. */
export function readCablePlan(path: string, nodes: string[]): { ofRails: Cable[]; betweenSwitches: SwitchCable[] } {
  const names = new Map(nodes.map((name) => [name.toLowerCase(), name]));
  const cables = new Map<string, Cable>();
  const links = new Map<string, SwitchCable>();
  const isNode = (cell: string): boolean => names.has(cell.toLowerCase());
  readTable(path, { columns: COLUMNS, row: "a cable", isNode }, ({ cell, complain }) => {
    const [name = "", adapter = "", leaf = "", port = ""] = COLUMNS.map(cell);
    const node = names.get(name.toLowerCase());
    const rail = pciAddress(adapter) ?? adapter.toLowerCase();
    const key = `${name.toLowerCase()} ${rail}`;
    if (!node && !(name && PORT_NUMBER.test(rail))) complain(`node "${name}" is not in the inventory`);
    else if (!rail || !leaf) complain("expected a rail and a leaf");
    else if (!PORT_NUMBER.test(port) && !(node && PORT_NAME.test(port)))
      complain(`expected a port number, found "${port}"`);
    else if ((node ? cables : links).has(key)) complain(`${node ?? name} ${rail} is listed twice`);
    else if (node)
      cables.set(key, { node, rail, leaf, port: PORT_NUMBER.test(port) ? Number.parseInt(port, 10) : port });
    else links.set(key, [name, Number.parseInt(rail, 10), leaf, Number.parseInt(port, 10)]);
  });
  if (!(cables.size + links.size)) throw new InputError(`${path}: no cable is listed`);
  return { ofRails: [...cables.values()], betweenSwitches: [...links.values()] };
}
