// The files of a vendor's case about some nodes. What is about other nodes, and the inventory, stay out of it.

import { basename, dirname } from "node:path/posix";
import { distinct } from "../ladder/collections.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import { jobsBehind } from "../ladder/judge/blame.ts";
import { causesOf } from "../ladder/judge/causes.ts";
import { DECLARED } from "../ladder/probes/catalogue.ts";
import type { Entry } from "../ladder/record/entries.ts";
import { readEvidence } from "../ladder/record/evidence-file.ts";
import { filesBelow } from "../ladder/record/files.ts";
import { segmentsPath } from "../ladder/record/segments.ts";
import { printable, utcMinute } from "../ladder/wording.ts";
import { jobLines } from "./evidence/jobs.ts";
import { assetsCsv, measurementsCsv } from "./exports/csv.ts";
import { causeJson } from "./exports/json.ts";
import { alsoLines, partLine } from "./finding-groups.ts";
import { historyOf } from "./history.ts";
import { watermarkOf } from "./view/identity.ts";
import { cableText } from "./work/cables.ts";
import { assetOf, placeText } from "./work/parts.ts";
import { labelsOf, worklistOf } from "./work/worklist.ts";

export type File = [path: string, text: string];

const SUMMARY_VERSIONS = [
  "os.version",
  "kernel.version",
  "driver.version",
  "bios.version",
  "bmc.version",
  "gpu.vbios",
  "nic.firmware",
];

/** The last that was read of each, with the parts that have it where they differ. */
function versionLines({ history }: Acceptance, node: string, ids: string[]): string[] {
  const { known } = history.timeline.of(node);
  return ids.flatMap((id) => {
    const read = (known.get(id) ?? []).filter(({ value }) => value !== null);
    const [title, isAlike] = [DECLARED.get(id)?.title, distinct(read.map(({ value }) => value)).length === 1];
    return isAlike ? `${title}: ${read[0]?.value}` : read.map(({ part, value }) => `${title} of ${part}: ${value}`);
  });
}

const VERSIONS = [...DECLARED.keys()].filter((id) => /[.-](version|firmware|vbios|inforom|gsp|flavour)$/.test(id));

function historyLines(acceptance: Acceptance, node: string): string[] {
  return historyOf(acceptance, node).flatMap(({ attempt, at, lines }) => [
    `Attempt ${attempt}, ${at} UTC`,
    ...lines.map((line) => `  ${line}`),
  ]);
}

function summaryOfNode(acceptance: Acceptance, whole: Acceptance, node: string): string[] {
  const asset = assetOf(acceptance, node);
  const facts = [
    asset.parts[0]?.model,
    asset.chassisSerial && `chassis serial ${asset.chassisSerial}`,
    placeText(asset),
  ];
  const findings = causesOf(acceptance).filter((cause) =>
    cause.node ? cause.node === node : cause.hosts?.includes(node) && cause.outcome === "fail",
  );
  const section = (title: string, lines: string[]): string[] =>
    lines.length ? ["", title, ...lines.map((line) => `  ${line}`)] : [];
  return [
    "",
    `== ${[node, ...facts].filter(Boolean).join(", ")}`,
    ...section(
      "Findings",
      findings.length
        ? findings.flatMap((cause) => [
            `${cause.outcome.toUpperCase()}${cause.waiver ? " (waived)" : ""} ${cause.title}, ${partLine(cause)}`,
            ...[`The limit's origin: ${cause.origin}`, ...alsoLines(cause), ...jobLines(cause, acceptance.history)].map(
              (line) => `  ${line}`,
            ),
          ])
        : ["None is open."],
    ),
    ...section(
      "Parts concerned",
      worklistOf(whole, [node]).flatMap((item) =>
        item.part
          ? [
              `${[item.part, labelsOf(item)].filter(Boolean).join("; ")}`,
              ...item.cables.map((cable) => `  Cable: ${cableText(cable)}`),
            ]
          : [],
      ),
    ),
    ...section("Versions", versionLines(acceptance, node, SUMMARY_VERSIONS)),
    ...section("History", historyLines(acceptance, node)),
  ];
}

/** To paste into the case. `acceptance` is the part of the `whole` that is about the nodes. */
export function bundleSummary(acceptance: Acceptance, whole: Acceptance, remarks: string[]): string {
  const { plan, record, judgedAt, history } = acceptance;
  const nodes = plan.nodes.map(({ name }) => name);
  const lines = [
    `Acceptance test of ${plan.cluster}${plan.ticket ? `, ticket ${plan.ticket}` : ""}: ${toHostlist(nodes)}`,
    `Acceptance ${record.header.id} after attempt ${record.attempts.length}, as of ${utcMinute(judgedAt)} UTC`,
    ...[watermarkOf(record) ?? []].flat().map((mark) => `Marked as: ${mark}`),
    ...nodes.flatMap((node) => summaryOfNode(acceptance, whole, node)),
    ...(remarks.length ? ["", ...remarks] : []),
  ];
  return printable((history.terms.mask ?? String)(`${lines.join("\n")}\n`));
}

/** A node's own output, and of the jobs behind its failures the launcher's and its own log. */
function evidenceOf({ record, history, gates }: Acceptance, node: string): { path: string; gate?: string }[] {
  const own = record.attempts.flatMap(({ entries }) =>
    entries.filter(
      (entry): entry is Entry<"reading" | "result"> => "node" in entry && entry.node === node && "evidence" in entry,
    ),
  );
  const failures = gates.flatMap(({ gate }) =>
    (history.past(gate).get(node) ?? []).flatMap(({ result }) => result.failures),
  );
  const jobs = failures
    .flatMap(({ check }) => jobsBehind(check, history))
    .filter(({ launch }) => launch.hosts.includes(node));
  const paths = [
    ...own.flatMap(({ evidence }) => evidence ?? []),
    ...jobs.flatMap(({ launch: { evidence } }) => (evidence ? [evidence, `${dirname(evidence)}/log-${node}.txt`] : [])),
    ...record.attempts.flatMap(({ number }) =>
      filesBelow(record.folder, dirname(segmentsPath(number, node))).filter((path) => basename(path) === `${node}.txt`),
    ),
  ];
  return distinct(paths).map((path) => ({ path, gate: path.split("/")[3] }));
}

function* rawOutput(acceptance: Acceptance, node: string): Generator<File> {
  const { mask = String } = acceptance.history.terms;
  for (const { path, gate } of evidenceOf(acceptance, node)) {
    const [, attempt, , ...rest] = dirname(path).split("/");
    const folder = `${node}/output/attempt-${Number(attempt)}/${rest.join("/")}`;
    const taken = new Map<string, number>();
    const index: string[] = [];
    for (const { name, ending, stdout, stderr } of readEvidence(acceptance.record.folder, path)) {
      const times = (taken.get(name) ?? 0) + 1;
      taken.set(name, times);
      const file = `${name.replace(/[^\w.]+/g, "-")}${times > 1 ? `-${times}` : ""}`;
      index.push(`${file}: ${ending}\n`);
      if (stdout) yield [`${folder}/${file}.txt`, mask(stdout, gate)];
      if (stderr) yield [`${folder}/${file}.stderr.txt`, mask(stderr, gate)];
    }
    if (index.length) yield [`${folder}/exit-codes-${basename(path)}`, index.join("")];
  }
}

/** All but the summary, one at a time. */
export function* bundleFiles(acceptance: Acceptance): Generator<File> {
  const findings = causesOf(acceptance).filter(({ node, outcome }) => node || outcome === "fail");
  const { mask = String } = acceptance.history.terms;
  const text = (lines: string[]): string => printable(mask(lines.map((line) => `${line}\n`).join("")));
  yield [
    "findings.json",
    `${JSON.stringify(
      findings.map((cause) => causeJson(cause, acceptance)),
      null,
      1,
    )}\n`,
  ];
  yield ["parts.csv", [...assetsCsv(acceptance)].join("")];
  yield ["measurements.csv", [...measurementsCsv(acceptance)].join("")];
  for (const { name } of acceptance.plan.nodes) {
    yield [`${name}/history.txt`, text(historyLines(acceptance, name))];
    yield [`${name}/versions.txt`, text(versionLines(acceptance, name, VERSIONS))];
    yield* rawOutput(acceptance, name);
  }
}
