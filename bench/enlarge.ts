// Builds a record that is too large to simulate: several units, each a copy of one simulated run under other names and
// serial numbers. Arguments: that run's folder, the new folder, and the number of units.

import { linkSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse, stringify } from "yaml";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { DECLARED } from "../ladder/probes/catalogue.ts";
import type { Attempt, Entry, NewEntry } from "../ladder/record/entries.ts";
import { filesBelow } from "../ladder/record/files.ts";
import { readRecord } from "../ladder/record/read.ts";
import { AttemptWriter, withRecord } from "../ladder/record/write.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";

const [source = "", folder = "", count] = process.argv.slice(2);
const units = Array.from({ length: Number(count) }, (_, index) => `u${index + 1}`);
const { entries, request } = readRecord(source).attempts[0] as Attempt;

const renamed = (text: string, unit: string): string =>
  text
    .replace(/\bnode(?=[\d[])|\bleaf-|(?<=\/)\d{4}-(?=\w)/g, `${unit}-$&`)
    .replace(/\b0x[\da-f](?=[\da-f]{15}\b)/g, `0x${unit.slice(1)}`);

function copyOf({ attempt, seq, at, ...entry }: Entry, unit: string): NewEntry {
  const copy: NewEntry = JSON.parse(renamed(JSON.stringify(entry), unit));
  for (const one of "measurements" in copy ? copy.measurements : []) {
    const { unique, sharedSerial } = DECLARED.get(one.id) ?? {};
    if (one.value && (unique || sharedSerial || ["host.boot-id", "redfish.system"].includes(one.id)))
      one.value = `${one.value}${unit}`;
  }
  if (copy.kind === "series") for (const set of copy.sets) set.name = unit;
  return copy;
}

function joinedSeries(copies: NewEntry[]): NewEntry {
  const all = copies.filter((copy) => copy.kind === "series");
  return {
    ...(all[0] as (typeof all)[number]),
    sets: all.flatMap(({ sets }) => sets),
    order: all.flatMap(({ order }) => order),
    zones: Object.assign({}, ...all.map(({ zones }) => zones)),
    recipes: Object.assign({}, ...all.map(({ recipes }) => recipes)),
  };
}

const settings = parse(readFileSync(join(source, "attempts/0001/inventory.yaml"), "utf8"));
const nodesOf = (unit: string): { name: string }[] => JSON.parse(renamed(JSON.stringify(settings.nodes), unit));
writeFileSync(
  `${folder}.yaml`,
  stringify({
    ...settings,
    nodes: units.flatMap(nodesOf),
    units: Object.fromEntries(units.map((unit) => [unit, toHostlist(nodesOf(unit).map(({ name }) => name))])),
    nccl: { acrossUnits: false },
  }),
);
const inventory = loadInventory(`${folder}.yaml`);

await withRecord(folder, settings.cluster, async (record) => {
  const writer = new AttemptWriter(record, inventory, { kind: "run", request });
  for (const path of filesBelow(source, "attempts/0001/evidence")) {
    for (const unit of units) {
      const link = join(folder, renamed(path, unit));
      mkdirSync(dirname(link), { recursive: true });
      linkSync(join(source, path), link);
    }
  }
  for (const entry of entries.filter(({ kind }) => kind !== "end")) {
    const copies = units.map((unit) => copyOf(entry, unit));
    const due = entry.kind === "series" ? [joinedSeries(copies)] : entry.kind === "load" ? copies.slice(0, 1) : copies;
    for (const copy of due) writer.append(copy);
  }
  writer.end(false);
});
