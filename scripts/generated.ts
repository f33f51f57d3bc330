import { distinct, groupBy } from "../ladder/collections.ts";
import { rulesOf, SHIPPED_GATES } from "../ladder/gates/catalogue.ts";
import type { Gate } from "../ladder/gates/gate.ts";
import { COLLECTIVES } from "../ladder/inventory/collectives.ts";
import { shippedProfiles } from "../ladder/inventory/profiles/profiles.ts";
import { Inventory } from "../ladder/inventory/schemas/inventory.ts";
import { DEFAULT_POLICY, plainSpec } from "../ladder/inventory/specs.ts";
import { EVENT_RULES } from "../ladder/model/events.ts";
import type { Rule } from "../ladder/model/rule.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";

const INTRODUCTION = `# Checks

Every check, with its limit and where that comes from. \`npm run generate\` writes this page from the rules and the
profiles, and a test keeps it current. [Gates](gates.md) says how each is measured, and [Outcomes](outcomes.md) what
follows from missing a limit.

- A check is left out for a profile that it does not apply to.
- "No limit known" makes the check unjudged until the inventory gives one under \`thresholds\`.
- A side fact that cannot be read is unjudged; any other is an error.
- Bare-metal checks do not apply with \`virtual: true\`.
- [Where load runs in pods](kubernetes.md), the checks of the load image and of allocatable resources apply, and
  \`nccl.settings\` does not.`;

/** Everything optional is turned on, so that every check shows. */
const { launcher, kubernetes } = loadInventory(
  "inventory.yaml",
  "{ cluster: c, profile: hgx-h100, nodes: [n], transport: kubernetes, kubernetes: { hostImage: a, loadImage: b } }",
).plan;
const POLICY = {
  ...DEFAULT_POLICY,
  launcher,
  kubernetes,
  cables: [],
  nccl: { ...DEFAULT_POLICY.nccl, collectives: [...COLLECTIVES] },
};

const ON_HOSTS = { ...POLICY, launcher: undefined };

function describe({ id, title, side, bareMetal, severity, peers }: Rule): string {
  const notes = [
    side && "side fact",
    bareMetal && "bare metal",
    severity && `${severity} if missed`,
    peers && `${peers.outcome} if ${peers.percent}% worse than the median`,
  ];
  return `\`${id}\`<br>${title}${notes.some(Boolean) ? ` (${notes.filter(Boolean).join(", ")})` : ""}`;
}

function table(rules: { profile: string; rule: Rule }[]): string {
  const rows = [
    ...groupBy(
      rules.filter(({ rule }) => rule.limit),
      ({ rule }) => rule.id,
    ).values(),
  ].flatMap((same) =>
    [...groupBy(same, ({ rule }) => `${rule.limit?.text} | ${rule.limit?.origin}`)].map(([limit, alike], index) => {
      const profiles = distinct(alike.map(({ profile }) => profile));
      const where = profiles.length === shippedProfiles().length ? "all" : profiles.join(", ");
      return `| ${index || !same[0] ? "" : describe(same[0].rule)} | ${where} | ${limit} |`;
    }),
  );
  return ["| Check | Profiles | Limit | Origin |", "|---|---|---|---|", ...rows].join("\n");
}

function checksPage(): string {
  const specs = shippedProfiles().map(plainSpec);
  const across = (rules: (spec: (typeof specs)[number]) => Rule[]): string =>
    table(specs.flatMap((spec) => rules(spec).map((rule) => ({ profile: spec.profile, rule }))));
  const section = (gate: Gate): string =>
    `## ${gate.id}: ${gate.title}\n\n${across((spec) => [POLICY, ON_HOSTS].flatMap((policy) => rulesOf(gate, spec, policy).slice(EVENT_RULES.length)))}`;
  return `${[INTRODUCTION, `## At every gate\n\n${across(() => EVENT_RULES)}`, ...SHIPPED_GATES.map(section)].join("\n\n")}\n`;
}

/** The tool reads every value as text. An editor reads 2.10 as a number, and must not complain of it. */
function editorSchema(): string {
  const widen = function (this: { enum?: unknown }, key: string, value: unknown): unknown {
    const types = key === "type" && !this.enum ? [value].flat() : [];
    return types.includes("string") ? [...types, "number"] : value;
  };
  return `${JSON.stringify({ $schema: "http://json-schema.org/draft-07/schema#", ...Inventory }, widen, 2)}\n`;
}

/** The files that are made from the code, by path. */
export function generatedFiles(): Record<string, string> {
  return { "docs/checks.md": checksPage(), "inventory.schema.json": editorSchema() };
}
