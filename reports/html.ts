import { readdirSync, readFileSync } from "node:fs";
import { join, parse } from "node:path";
import Handlebars from "handlebars";
import { groupBy } from "../ladder/collections.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import type { Comparison } from "../ladder/judge/compare.ts";
import { comparisonOf } from "../ladder/judge/compare.ts";
import { outstanding, waiverStandings } from "../ladder/judge/outlook.ts";
import { suggestedLines } from "../ladder/judge/suggestions.ts";
import type { Status } from "../ladder/model/outcome.ts";
import { VERSION } from "../ladder/version.ts";
import { printable } from "../ladder/wording.ts";
import { editLines } from "./edits.ts";
import { findingLine } from "./finding-groups.ts";
import { notTested } from "./not-tested.ts";
import { assetRows, assetsOf } from "./view/assets.ts";
import { attemptsView } from "./view/attempts.ts";
import { worstByNode } from "./view/checks.ts";
import { criteriaView, methodView } from "./view/criteria.ts";
import { explorerData } from "./view/explorer.ts";
import { faultsView } from "./view/faults.ts";
import { heatMap, spreadFigures, sweepFigures } from "./view/figures.ts";
import { firstPage } from "./view/first-page.ts";
import { gridView, matrixView, railMapView, rdmaView } from "./view/fleet-tables.ts";
import { type Identity, utc } from "./view/identity.ts";
import { capped, MARKS, shortened } from "./view/marks.ts";
import { networkView } from "./view/network.ts";
import { soakView } from "./view/soak.ts";

const TEMPLATES = join(import.meta.dirname, "templates");

function template(name: string): string {
  return readFileSync(join(TEMPLATES, name), "utf8");
}

const handlebars = Handlebars.create();
for (const file of readdirSync(TEMPLATES).filter((name) => name.endsWith(".hbs")))
  handlebars.registerPartial(parse(file).name, template(file));
handlebars.registerHelper({
  sign: (status: Status) => MARKS[status].sign,
  word: (status: Status) => MARKS[status].word,
  short: (text: string, most: number) => shortened(text ?? "", most),
});

function render(partial: string, view: object): string {
  return printable(handlebars.compile(`{{> ${partial}}}`, { preventIndent: true })(view));
}

function exceptionsView(acceptance: Acceptance): object {
  const { nodes, skip } = acceptance.plan;
  const excluded = [
    ...groupBy(
      nodes.filter((node) => node.excluded),
      (node) => node.excluded,
    ),
  ];
  return {
    waivers: waiverStandings(acceptance).map((waiver) => ({
      ...waiver,
      covers: capped(
        waiver.covers.map((check) => findingLine({ ...check, node: null })),
        3,
      ),
    })),
    leftOut: [
      ...excluded.map(([reason, same]) => ({
        what: "Excluded",
        nodes: toHostlist(same.map(({ name }) => name)),
        reason,
      })),
      ...skip.map(({ gate, check, nodes: only, reason }) => ({
        what: `Skipped: ${[gate, check].filter(Boolean).join(" ")}`,
        nodes: only ? toHostlist(only) : "all",
        reason,
      })),
    ],
    edits: capped(
      editLines(acceptance).map((edit) => shortened(edit, 400)),
      100,
    ),
    outstanding: capped(outstanding(acceptance), 60),
    notTested: notTested(acceptance),
    suggested: suggestedLines(acceptance).join("\n"),
  };
}

function comparisonView({ cohorts, notComparable, ...rest }: Comparison): object {
  const obstacles = [...groupBy(notComparable, ({ gate, reason }) => `${gate}: ${reason}`)].map(
    ([what, same]) => `${what} (${toHostlist(same.map(({ node }) => node))})`,
  );
  return { ...rest, cohorts: capped(cohorts, 12), obstacles: capped(obstacles, 12) };
}

/** Beyond these, the asset appendix leaves GPU serials, and then further nodes, to the CSV. */
const MOST_NODES_WITH_GPU_SERIALS = 256;
const MOST_ASSET_ROWS = 2048;

export interface Pages {
  /** One file that asks for nothing else. */
  screen: string;
  print: () => { body: string; header: string; footer: string };
}

export function renderPages(acceptance: Acceptance, identity: Identity): Pages {
  const { plan, judgedAt } = acceptance;
  const comparison = comparisonOf(acceptance);
  const worst = worstByNode(acceptance);
  const assets = assetsOf(acceptance);
  const view = {
    ...identity,
    plan,
    version: VERSION,
    issued: utc(judgedAt),
    css: template("report.css"),
    first: firstPage(acceptance, worst),
    exceptions: exceptionsView(acceptance),
    grid: gridView(acceptance),
    matrix: matrixView(acceptance),
    sweeps: sweepFigures(acceptance),
    spreads: spreadFigures(acceptance, worst),
    heatMap: heatMap(acceptance, worst),
    railMap: railMapView(acceptance),
    network: networkView(acceptance, worst),
    rdma: rdmaView(acceptance, worst),
    soak: soakView(acceptance, worst),
    attempts: attemptsView(acceptance),
    comparison: comparison && comparisonView(comparison),
    criteria: criteriaView(acceptance),
    method: methodView(acceptance),
  };
  const rows = assetRows(assets);
  const explorer = { ...explorerData(acceptance), script: template("explorer.js"), statuses: Object.keys(MARKS) };
  return {
    screen: render("report", {
      ...view,
      explorer,
      faults: faultsView(acceptance, assets, false),
      assets: { rows, gpuSerials: true },
    }),
    print: () => ({
      body: render("report", {
        ...view,
        faults: faultsView(acceptance, assets, true),
        assets: { ...capped(rows, MOST_ASSET_ROWS), gpuSerials: rows.length <= MOST_NODES_WITH_GPU_SERIALS },
      }),
      header: render("page-header", view),
      footer: render("page-footer", view),
    }),
  };
}
