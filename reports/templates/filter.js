// Which nodes a text in the filter stands for, and which rows stay in view. explorer.js calls it.

const MOST_NAMES = 20_000;

/** Slurm's notation. A hostlist that is half typed, or far too large, names nothing. */
function expand(hostlist) {
  return termsOf(hostlist).flatMap((term) => {
    let names = [""];
    for (const piece of term.split(/(\[[^\]]*\])/)) {
      const ranges = /^\[(.*)\]$/.exec(piece)?.[1].split(",");
      const endings = (ranges ?? []).flatMap((range) => {
        const [, from, to = from] = /^\s*(\d+)(?:\s*-\s*(\d+))?\s*$/.exec(range) ?? [];
        const length = to - from < MOST_NAMES ? to - from + 1 : 0;
        return Array.from({ length }, (_, step) => String(Number(from) + step).padStart(from.length, "0"));
      });
      if (names.length * endings.length > MOST_NAMES) return [];
      names = names.flatMap((start) => (ranges ? endings : [piece]).map((ending) => start + ending));
    }
    return names;
  });
}

function termsOf(text) {
  return text.toLowerCase().match(/(?:[^\s,[]|\[[^\]]*\]?)+/g) ?? [];
}

/**
 * `nodes` each have their name as `key`, and as `words` their rack, place and serials, all in lower case.
 * A whole word goes before a part of one.
 */
function nodesFor(text, nodes) {
  const matching = (term) => {
    const names = new Set(expand(term));
    const whole = nodes.filter(({ key, words }) => names.has(key) || words.includes(term));
    return whole.length ? whole : nodes.filter(({ key, words }) => [key, ...words].some((word) => word.includes(term)));
  };
  // A rack's name may have a space in it.
  const phrase = text.trim().toLowerCase();
  const asOne = nodes.filter(({ words }) => words.includes(phrase));
  return new Set((asOne.length ? asOne : termsOf(text).flatMap(matching)).map(({ key }) => key));
}

const NAMES = new WeakMap();

function namesIn(row) {
  if (!NAMES.has(row)) NAMES.set(row, expand(row.dataset.nodes ?? ""));
  return NAMES.get(row);
}

/** A row says what it is about in its data. What it does not say, it holds for all. Paper ignores the class, and shows every row. */
globalThis.filtering = {
  nodesFor,
  namesIn,
  apply(root, { chosen, gate, status }) {
    const fits = (row) => {
      const names = chosen && namesIn(row);
      return (
        (!chosen || (names.length ? names.some((name) => chosen.has(name)) : chosen.size > 0)) &&
        (!gate || (row.dataset.gate ?? gate).split(" ").includes(gate)) &&
        (!status || (row.dataset.status ?? status).split(" ").includes(status))
      );
    };
    const ROWS = "[data-nodes], [data-gate], [data-status]";
    // From the inside out, so that what holds only hidden rows goes too.
    for (const row of [...root.querySelectorAll(`${ROWS}, table:has(${ROWS})`)].reverse()) {
      const holdsNone = row.querySelector(ROWS) && !row.querySelector(`:is(${ROWS}):not(.unmatched)`);
      row.classList.toggle("unmatched", !fits(row) || !!holdsNone);
    }
    for (const section of root.querySelectorAll("section")) {
      const isShown = (row) => !row.closest(".unmatched");
      const rows = [...section.querySelectorAll(ROWS)];
      section.classList.toggle("no-match", rows.length > 0 && !rows.some(isShown));
    }
  },
};
