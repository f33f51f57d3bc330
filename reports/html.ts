import { readdirSync, readFileSync } from "node:fs";
import { join, parse } from "node:path";
import Handlebars from "handlebars";
import { groupBy } from "../ladder/collections.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { placeOf } from "../ladder/inventory/plan.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import type { Comparison } from "../ladder/judge/compare.ts";
import { comparisonOf } from "../ladder/judge/compare.ts";
import type { Status } from "../ladder/model/outcome.ts";
import { packageFile, VERSION } from "../ladder/package-files.ts";
import { count, printable, shortened, utcMinute } from "../ladder/wording.ts";
import { assetRows } from "./view/assets.ts";
import { attemptsView } from "./view/attempts.ts";
import { capped } from "./view/capped.ts";
import { criteriaView } from "./view/criteria.ts";
import { exceptionsView } from "./view/exceptions.ts";
import { explorerData } from "./view/explorer.ts";
import { faultsView } from "./view/faults.ts";
import { firstPage } from "./view/first-page.ts";
import { gridView } from "./view/grid.ts";
import { heatMap } from "./view/heat-map.ts";
import { type Identity, watermarkOf } from "./view/identity.ts";
import { MARKS } from "./view/marks.ts";
import { methodView } from "./view/method.ts";
import { networkView } from "./view/network.ts";
import { railMapView } from "./view/rail-map.ts";
import { rdmaView } from "./view/rdma-proof.ts";
import { soakView } from "./view/soak.ts";
import { spreadFigures } from "./view/spread.ts";
import { sweepFigures } from "./view/sweeps.ts";
import { matrixView } from "./view/version-matrix.ts";
import { cableText } from "./work/cables.ts";
import { type Item, labelsOf } from "./work/worklist.ts";

const TEMPLATES = packageFile("reports/templates");

export function template(name: string): string {
  return readFileSync(join(TEMPLATES, name), "utf8");
}

const handlebars = Handlebars.create();
for (const file of readdirSync(TEMPLATES).filter((name) => name.endsWith(".hbs")))
  handlebars.registerPartial(parse(file).name, template(file));
handlebars.registerHelper({
  sign: (status: Status) => MARKS[status].sign,
  word: (status: Status) => MARKS[status].word,
  hostlist: (nodes: string[]) => toHostlist(nodes),
  short: (text: string, most: number) => shortened(text ?? "", most),
});

export function render(partial: string, view: object): string {
  return printable(handlebars.compile(`{{> ${partial}}}`, { preventIndent: true })(view));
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
  print: () => { body: string; header: string; footer: string; fitting?: string };
}

export function renderPages(acceptance: Acceptance, identity: Identity): Pages {
  const { plan, judgedAt } = acceptance;
  const comparison = comparisonOf(acceptance);
  const view = {
    ...identity,
    plan,
    version: VERSION,
    issued: utcMinute(judgedAt),
    css: template("report.css"),
    first: firstPage(acceptance),
    exceptions: exceptionsView(acceptance),
    grid: gridView(acceptance),
    matrix: matrixView(acceptance),
    sweeps: sweepFigures(acceptance),
    spreads: spreadFigures(acceptance),
    heatMap: heatMap(acceptance),
    railMap: railMapView(acceptance),
    network: networkView(acceptance),
    rdma: rdmaView(acceptance),
    soak: soakView(acceptance),
    attempts: attemptsView(acceptance),
    comparison: comparison && comparisonView(comparison),
    criteria: criteriaView(acceptance),
    method: methodView(acceptance),
  };
  const rows = assetRows(acceptance);
  const explorer = {
    ...explorerData(acceptance),
    scripts: ["wrap-hostlists.js", "filter.js", "explorer.js"].map(template),
    statuses: Object.keys(MARKS),
  };
  return {
    screen: render("report", {
      ...view,
      explorer,
      faults: faultsView(acceptance, "screen"),
      assets: { rows, gpuSerials: true, isLong: rows.length > MOST_NODES_WITH_GPU_SERIALS },
    }),
    print: () => ({
      body: render("report", {
        ...view,
        faults: faultsView(acceptance, "paper"),
        assets: { ...capped(rows, MOST_ASSET_ROWS), gpuSerials: rows.length <= MOST_NODES_WITH_GPU_SERIALS },
      }),
      header: render("page-header", view),
      footer: render("page-footer", view),
      fitting: ["wrap-hostlists.js", "fit-first-page.js"].map(template).join(""),
    }),
  };
}

/** For a clipboard: the items rack by rack, each with a box to tick. */
export function worklistPage({ plan, record, judgedAt }: Acceptance, items: Item[]): string {
  const rows = items.map((item, index) => ({
    ...item,
    number: index + 1,
    labels: labelsOf(item),
    cables: item.cables.map(cableText),
  }));
  const racks = groupBy(rows, ({ node, rack }) =>
    rack ? `Rack ${placeOf({ rack }).rack}` : node ? "No rack given" : "The network, and what several nodes share",
  );
  return render("worklist", {
    plan,
    css: template("report.css"),
    watermark: watermarkOf(record),
    issued: utcMinute(judgedAt),
    attempt: record.attempts.length,
    size: count(items.length, "open repair"),
    racks: [...racks].map(([name, own]) => ({ name, items: own })),
  });
}
