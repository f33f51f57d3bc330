import type { Limit } from "../model/rule.ts";
import { elapsed } from "../wording.ts";

const A_FEW = "Healthy links have a few. To see their rate, run again with --watch 2h.";
const MOST_SYMBOL_ERRORS = 3;
const MOST_SYMBOL_ERRORS_AN_HOUR = 14;
const SYMBOL_LIMIT = `symbol errors fail above ${MOST_SYMBOL_ERRORS} at over ${MOST_SYMBOL_ERRORS_AN_HOUR} an hour`;

/** One error in a second would be this bit error rate on a link of 1 Gb/s. */
const PER_GIGABIT = 1e-9;

/** With no error for so long, the true rate is below this at 95% confidence. */
export function provenErrorRate(rateGbps: number, seconds: number): number {
  return (3 * PER_GIGABIT) / (rateGbps * seconds);
}

export const MOST_EFFECTIVE_BER = 1e-12;
const MOST_DELIVERED_BER = 1e-14;

/** The growth of a link's error count, as a rate. A handful proves no rate, however short the time. */
export const errorRateLimit: Limit = {
  text: `a rate of at most ${MOST_DELIVERED_BER}, or ${MOST_EFFECTIVE_BER} for errors that the link mends by sending again; up to ${MOST_SYMBOL_ERRORS} only warn`,
  origin: "NVIDIA UFM's limit for NDR links, and the InfiniBand specification's",
  sense: "max",
  judge({ value, overSeconds = 0, link }) {
    const [errors, most] = [Number(value), link?.isCorrected ? MOST_EFFECTIVE_BER : MOST_DELIVERED_BER];
    if (!errors) return { met: true, text: "0" };
    const rate = (errors * PER_GIGABIT) / ((link?.rateGbps || 1) * Math.max(1, overSeconds));
    const text = `a bit error rate of at most ${most}; these in ${elapsed(overSeconds * 1000)} are ${rate.toExponential(1)}`;
    if (errors > MOST_SYMBOL_ERRORS && rate > most) return { met: false, text };
    return { met: !!link?.isCorrected || "warn", text, remedy: A_FEW };
  },
};

/** Healthy HDR and NDR links have a symbol error now and then. */
export const symbolErrorsLimit: Limit = {
  text: `0; ${SYMBOL_LIMIT}, and fewer warn`,
  origin: "NVIDIA UFM's limit for NDR links, a bit error rate of 1e-14",
  sense: "max",
  judge({ value, overSeconds = 0 }) {
    const errors = Number(value);
    if (!errors) return { met: true, text: "0" };
    const text = `0; ${SYMBOL_LIMIT}`;
    if (errors > MOST_SYMBOL_ERRORS && errors * 3600 > MOST_SYMBOL_ERRORS_AN_HOUR * overSeconds)
      return { met: false, text };
    return { met: "warn", text, remedy: A_FEW };
  },
};
