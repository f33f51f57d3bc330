import { links } from "../../ladder/gates/links.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { secondsBetween } from "../../ladder/judge/difference.ts";
import { signal } from "../../ladder/probes/signal.ts";
import { provenErrorRate } from "../../ladder/rules/rail-errors.ts";
import { elapsed } from "../../ladder/wording.ts";
import { worstByNode } from "./checks.ts";
import { fabricPicture } from "./fabric-picture.ts";
import { spreadOf } from "./spread.ts";

/** NVIDIA's figure for its cables. */
const CABLE_BER = 1e-15;

/** What no error in a load window proves, for the rail whose window held the fewest bits. Each node counts with its longest since it last changed. */
export function provenRate({
  targets,
  history,
}: Acceptance): { rate: string; time: string; needed: string } | undefined {
  const each = [...targets.values()].flatMap(({ name, rails }) => {
    const { windows, changes } = history.timeline.of(name);
    const since = changes.findLast(({ area }) => area === "nic")?.seq ?? 0;
    const times = windows.flatMap(({ opening, closings: [closing] }) =>
      closing?.probes.includes(signal.name) && opening.probes.includes(signal.name) && opening.seq >= since
        ? secondsBetween(opening, closing)
        : [],
    );
    const rateGbps = Math.min(...rails.flatMap(({ port }) => (port?.active && port.rateGbps) || []));
    return times.length && Number.isFinite(rateGbps) ? { seconds: Math.max(1, ...times), rateGbps } : [];
  });
  const [least] = each.sort((a, b) => a.seconds * a.rateGbps - b.seconds * b.rateGbps);
  if (!least || !history.terms.plan.links) return undefined;
  const rate = provenErrorRate(least.rateGbps, least.seconds);
  return {
    rate: rate.toExponential(1),
    time: elapsed(least.seconds * 1000),
    needed: elapsed(((least.seconds * rate) / CABLE_BER) * 1000),
  };
}

const SPREADS = [
  "link.raw-ber",
  "link.effective-ber",
  "module.received-light",
  "module.sent-light",
  "module.temperature",
];

export function networkView(acceptance: Acceptance): object | undefined {
  const spreads = SPREADS.flatMap((id) => spreadOf(worstByNode(acceptance, links.id, id)) ?? []);
  const picture = fabricPicture(acceptance);
  return picture || spreads.length ? { picture, spreads, proven: provenRate(acceptance) } : undefined;
}
