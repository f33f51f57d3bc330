import type { Limit } from "../model/rule.ts";

const MOST_SYMBOL_ERRORS = 3;
const MOST_SYMBOL_ERRORS_AN_HOUR = 14;
const SYMBOL_LIMIT = `symbol errors fail above ${MOST_SYMBOL_ERRORS} at over ${MOST_SYMBOL_ERRORS_AN_HOUR} an hour`;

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
    return { met: "warn", text, remedy: "Healthy links have a few. To see their rate, run again with --watch 2h." };
  },
};
