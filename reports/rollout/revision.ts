import { writeFileSync } from "node:fs";
import { distinct, groupBy, median } from "../../ladder/collections.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import { VERSION } from "../../ladder/package-files.ts";
import { ifThere } from "../../ladder/record/files.ts";
import { sha256 } from "../../ladder/record/manifest.ts";
import { lastRevision } from "../../ladder/record/revisions.ts";
import { JOURNAL_FILE, type RolloutFolder } from "../../ladder/rollout/folder.ts";
import { NODE_OUTCOMES } from "../../ladder/rollout/outcomes.ts";
import { elapsed, utcMinute } from "../../ladder/wording.ts";
import { finishDraft, newDraft, type Written } from "../draft.ts";
import { render, template } from "../html.ts";
import { type ChangeRecord, changeRecordOf, type NodeRecord, requestIn } from "./change-record.ts";
import { OUTCOME_WORDS, percentText, speedText, tallyText, versionText } from "./wording.ts";

const MARK_OF = { done: "pass", failed: "fail", rolledBack: "warn", waiting: "pending", skipped: "skipped" };

const TIME_WORDS: Record<keyof NodeRecord["times"], string> = {
  drained: "drained",
  empty: "empty",
  upgradeBegun: "upgrade",
  up: "up",
  validated: "passed",
  watched: "watched",
  rollbackBegun: "rollback",
  returned: "returned",
};

/** The date is given where it changes. */
function timesOf({ times }: NodeRecord): string[] {
  const known = Object.entries(times).flatMap(([what, at]) => (at ? { what, at: utcMinute(at) } : []));
  return known.map(({ what, at }, index) => {
    const isSameDay = known[index - 1]?.at.slice(0, 10) === at.slice(0, 10);
    return `${TIME_WORDS[what as keyof typeof TIME_WORDS]} ${isSameDay ? at.slice(11) : at}`;
  });
}

function rowOf(entry: NodeRecord): object {
  const { outcome, upgrade, rollback, xids, baseline } = entry;
  const versions = upgrade?.versions ? upgrade.versions.map(versionText) : ["Not read after the upgrade"];
  return {
    ...entry,
    mark: MARK_OF[outcome],
    outcomeWord: OUTCOME_WORDS[outcome],
    versions: upgrade && (versions.length ? versions : ["No version changed"]),
    times: timesOf(entry),
    speed: upgrade && speedText(upgrade.speeds),
    isUnfinished: (rollback ?? upgrade)?.validation === "unfinished",
    baseline: baseline && baseline !== "given" ? baseline : undefined,
    xids: xids ? xids.join(", ") || "None" : "Not watched",
    rollback: rollback && { ...rollback, speed: rollback.speeds.length ? speedText(rollback.speeds) : undefined },
  };
}

/** Each speed over all nodes that were compared after their upgrade. */
function speedRows({ changes }: ChangeRecord): object[] {
  const all = changes.flatMap(({ node, upgrade }) => upgrade?.speeds.map((speed) => ({ ...speed, node })) ?? []);
  return [...groupBy(all, ({ title }) => title)].map(([title, same]) => {
    const [worst] = same.toSorted((a, b) => a.worstPercent - b.worstPercent) as [(typeof all)[number]];
    const usual = percentText(median(same.map(({ medianPercent }) => medianPercent)));
    const isLevel = worst.worstPercent > -0.05;
    return {
      title,
      nodes: same.length,
      median: usual,
      worst: percentText(worst.worstPercent),
      on: isLevel ? "" : worst.node,
    };
  });
}

function viewOf(folder: RolloutFolder, record: ChangeRecord): object {
  const request = requestIn(folder);
  const { nodes, changes, verdict, begunAt, endedAt } = record;
  const isSound = !nodes.failed.length && !nodes.rolledBack.length;
  const isWhole = verdict === "done" && !folder.journal.where(({ skipped }) => skipped && !skipped.isOnTarget).length;
  const withReason = changes.filter(({ reason }) => reason);
  const started = folder.journal.lines.flatMap((line) => (line.step === "started" ? line : []));
  return {
    ...record,
    request,
    verdictClass: !isSound ? "fail" : isWhole ? "pass" : "incomplete",
    verdictWord: verdict === "done" ? "Done" : "Halted",
    summary: `${tallyText(nodes)}.${record.halt ? ` It halted because ${record.halt}.` : ""}`,
    period: `${utcMinute(begunAt)} to ${utcMinute(endedAt)} (${elapsed(Date.parse(endedAt) - Date.parse(begunAt))})`,
    operators: distinct(started.map(({ operator }) => operator)).join(", "),
    tolerances: distinct(started.map(({ tolerancePercent }) => `${tolerancePercent}%`)).join(", then "),
    watches: distinct(started.map(({ watch }) => watch)).join(", then "),
    budgets: distinct(started.map(({ budget }) => budget)).join(", then "),
    exceptions: distinct(started.flatMap(({ exceptions }) => exceptions)),
    counts: NODE_OUTCOMES.map((outcome) => ({ name: OUTCOME_WORDS[outcome], number: nodes[outcome].length })),
    upgraded: toHostlist(nodes.done),
    drained: toHostlist(changes.flatMap(({ node, isDrained }) => (isDrained ? node : []))),
    others: [...groupBy(withReason, ({ outcome, reason }) => `${outcome} ${reason}`).values()].map((same) => {
      const [{ outcome, reason }] = same as [NodeRecord];
      return {
        mark: MARK_OF[outcome],
        outcomeWord: OUTCOME_WORDS[outcome],
        reason,
        nodes: toHostlist(same.map(({ node }) => node)),
      };
    }),
    speeds: speedRows(record),
    rows: changes
      .filter(({ upgrade, outcome, earlierRounds }) => upgrade || outcome === "failed" || earlierRounds.length)
      .map(rowOf),
  };
}

/** Renders the next revision of a rollout's change record. The caller holds the lock. */
export function writeChangeRecord(folder: RolloutFolder, withPdf: boolean): Promise<Written> {
  const { path, header, journal } = folder;
  const record = changeRecordOf(folder);
  const { ticket, paper } = requestIn(folder);
  const lines = ifThere(path, JOURNAL_FILE) ?? "";
  const stamp = { revision: lastRevision(path) + 1, digest: sha256(lines), manifestLength: lines.length };
  const reportId = `${header.id}-r${stamp.revision}`;
  const view = {
    ...viewOf(folder, record),
    ...stamp,
    reportId,
    plan: { cluster: header.cluster },
    watermark: journal.lines.flatMap((line) => (line.step === "started" && line.watermark) || [])[0],
    version: VERSION,
    issued: utcMinute(new Date()),
    css: template("report.css"),
  };
  const file = newDraft(path, [header.cluster, ticket, "rollout", reportId, record.verdict]);
  const screen = render("rollout", { ...view, isOnScreen: true });
  writeFileSync(file("html"), screen);
  writeFileSync(file("json"), `${JSON.stringify({ report: reportId, digest: stamp.digest, ...record }, null, 1)}\n`);
  const print = () => ({
    body: render("rollout", view),
    header: render("page-header", view),
    footer: render("page-footer", view),
  });
  return finishDraft(path, stamp, file("pdf"), withPdf ? { screen, print } : undefined, paper);
}
