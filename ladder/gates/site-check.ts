import { leadingNumber, plain } from "../../parsers/text.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { SiteCheck } from "../inventory/schemas/gates.ts";
import { atLeast, atMost, oneOf, type Rule } from "../model/rule.ts";
import { agreed } from "../model/version-limit.ts";
import { asManyAsLikeNodes } from "../rules/like-nodes.ts";
import type { NodeGate } from "./gate.ts";

const ORIGIN = "the site check in the inventory";

export function siteCheck(check: SiteCheck): NodeGate {
  const { id, command, showCommand, load, dependsOn, deadline, exitCode, number, versions } = check;
  const captures = (pattern: string, text: string): string[] =>
    [...plain(text).matchAll(new RegExp(pattern, "gm"))].map((found) => found[1] ?? "");
  const keeps = number && (number.min === undefined ? "highest" : "lowest");
  return {
    kind: "node",
    keeps,
    id,
    title: `Site check ${id}`,
    load,
    dependsOn,
    ofTheSite: true,
    scope: () => [command, ...(number ? [`${keeps} ${number.pattern}`] : []), ...Object.values(versions)],
    method: () => [showCommand ? command : "The site's own command, which is not shown."],
    recipe: () => [command, number?.pattern, versions],
    commands: () => [{ name: id, script: command, seconds: durationSeconds(deadline) }],

    measure(sheet) {
      sheet.read(
        id,
        (text, evidence) => {
          sheet.add(`${id}.exit`, evidence.exitCode, { quote: text.trim().split("\n").at(-1)?.slice(0, 300) });
          for (const [name, pattern] of Object.entries(versions))
            sheet.add(`${id}.${name}-version`, captures(pattern, text)[0] ?? null);
          if (!number) return;
          // A command may print one number for each GPU, and the worst counts.
          const values = captures(number.pattern, text).map(
            (value) => leadingNumber(value.replace(/,(?=\d{3}\b)/g, "")) ?? Number.NaN,
          );
          const worse = keeps === "highest" ? Math.max : Math.min;
          sheet.add(`${id}.value`, values.length ? values.reduce((a, b) => worse(a, b)) : null);
          sheet.add(`${id}.count`, values.filter(Number.isFinite).length);
        },
        "any",
      );
    },

    rules(spec) {
      const remedy = "Read the command's output in the evidence.";
      const rules: Rule[] = [
        { id: `${id}.exit`, title: `Exit code of ${id}`, limit: oneOf([exitCode], ORIGIN), headline: !number, remedy },
      ];
      if (number) {
        const { min, max = 0, unit } = number;
        const limit = min === undefined ? atMost(max, unit, ORIGIN) : atLeast(min, unit, ORIGIN);
        rules.push({
          id: `${id}.value`,
          title: `Result of ${id}`,
          kind: "speed",
          unit,
          limit,
          peers: { percent: 10, outcome: "warn" },
          headline: true,
          remedy,
        });
        rules.push({ id: `${id}.count`, title: `Numbers that ${id} gave`, parts: 0, limit: asManyAsLikeNodes, remedy });
      }
      for (const name of Object.keys(versions)) {
        rules.push({
          id: `${id}.${name}-version`,
          title: name,
          kind: "identity",
          limit: agreed(spec.versions.site[name]),
          remedy: "Install the agreed version.",
        });
      }
      return rules;
    },
  };
}
