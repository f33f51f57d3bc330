import { type AdapterLabel, parseAdapterLabels } from "../../parsers/lspci.ts";
import { partAt } from "../model/subject.ts";
import { adapters } from "./adapters.ts";
import { type Declaration, hasRails, identity, isBareMetal, type Probe } from "./probe.ts";

export const LABEL_ARGUMENTS = "-D -vv -d 15b3:";

function ofEachAdapter(title: string, field: keyof AdapterLabel): Declaration<AdapterLabel[]> {
  return identity(
    title,
    (labels, node) =>
      (node.parsed(adapters) ?? []).flatMap(({ name, pci }) => {
        const value = labels.find((label) => label.pci === pci)?.[field];
        return value ? { value, part: partAt(pci, `${name} (${pci})`) } : [];
      }),
    { compared: "never", occasional: true },
  );
}

/** For the work list and a vendor's case. No rule holds these, and an adapter is known by its GUID without them. */
export const adapterLabels: Probe<AdapterLabel[]> = {
  name: "adapter labels",
  area: "nic",
  applies: (node) => hasRails(node) && isBareMetal(node),
  script: () => `$SUDO lspci ${LABEL_ARGUMENTS}`,
  exits: "any",
  ifNotInstalled: [],
  parse: parseAdapterLabels,
  measurements: {
    "nic.slot": ofEachAdapter("NIC's slot", "slot"),
    "nic.part-number": ofEachAdapter("NIC part number", "partNumber"),
    "nic.serial": ofEachAdapter("NIC serial", "serial"),
  },
};
