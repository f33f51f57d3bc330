// The contents, the grid and its cells, and the filter's place in the address. Text only ever goes into the page as text nodes.
const filters = document.getElementById("filters");
const dialog = document.getElementById("checks");
const table = document.querySelector("#live-grid table");
const { filtering } = globalThis;

async function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The address holds the filter, so a link within the page scrolls without changing it. */
function linkTo(target, text, first = () => {}) {
  const onclick = (event) => {
    event.preventDefault();
    first();
    target.scrollIntoView();
  };
  return element("a", { href: "#", onclick }, text);
}

for (const heading of document.querySelectorAll("main h2")) {
  document.querySelector("#contents ol").append(element("li", {}, linkTo(heading.parentElement, heading.textContent)));
  heading.after(element("p", { className: "nothing quiet" }, "Nothing here matches the filter."));
}

const { marks, gates, nodes: packed } = await unpack("grid-data");
const nodes = packed.map(({ name, words, statuses }) => ({ name, key: name.toLowerCase(), words, statuses }));
const unpacked = {};
/** `NODE/GATE`, while a cell is open. */
let openCell = "";

function dataOf(id) {
  unpacked[id] ??= unpack(id);
  return unpacked[id];
}

function markOf(status) {
  return element("span", { className: `mark ${status}` }, marks[status].sign);
}

function findingsOn({ name, key }) {
  const own = [...document.querySelectorAll(".finding tbody")].filter((body) => filtering.namesIn(body).includes(key));
  return own.map((body) => {
    const { dataset } = body.closest(".finding");
    const [, , part, observed] = [...body.rows[0].cells].map((cell) => cell.firstChild?.textContent);
    const text = `${dataset.gate}: ${[dataset.title, part].filter(Boolean).join(", ")}: ${observed}`;
    const show = () => {
      setFilter({ node: name });
      dialog.close();
      for (const details of body.querySelectorAll("details")) details.open = true;
    };
    return element("li", {}, markOf(dataset.status), " ", linkTo(body.closest(".finding"), text, show));
  });
}

async function showCell(nodeIndex, gateIndex) {
  const [{ texts, rows, nodes: cells }, histories] = await Promise.all(
    [`checks-${gateIndex}`, "histories"].map(dataOf),
  );
  const [{ about, places }, node] = [cells[nodeIndex], nodes[nodeIndex]];
  // A text that many rows have is given by its number.
  const checks = JSON.parse(`[${places}]`).map((place) =>
    rows[place].map((text) => (typeof text === "number" ? texts[text] : text)),
  );
  const isFinding = ([status]) => status !== "pass" && status !== "not-applicable";
  const lines = [...checks.filter(isFinding), ...checks.filter((check) => !isFinding(check))].map(([status, ...rest]) =>
    element(
      "tr",
      {},
      element("td", {}, markOf(status), ` ${marks[status].word}`),
      ...rest.map((text) => element("td", {}, text)),
    ),
  );
  const events = histories[nodeIndex].map(({ attempt, at, lines: own }) =>
    element("li", {}, element("b", {}, `Attempt ${attempt}, ${at} UTC`), ...own.map((line) => element("p", {}, line))),
  );
  const fill = (id, items) =>
    document.getElementById(id).replaceChildren(...(items.length ? items : [element("li", {}, "None.")]));
  document.getElementById("checks-title").textContent =
    `${node.name} at ${gates[gateIndex]}: ${marks[node.statuses[gateIndex]].word}`;
  document.getElementById("checks-about").textContent = about;
  fill("checks-findings", findingsOn(node));
  fill("checks-history", events);
  dialog.querySelector("tbody").replaceChildren(...lines);
  openCell = `${node.name}/${gates[gateIndex]}`;
  if (!dialog.open) dialog.showModal();
  writeAddress();
}

const rows = nodes.map(({ name, statuses }, nodeIndex) => {
  const cells = statuses.map((status, gateIndex) => {
    const properties = {
      className: `mark ${status}`,
      tabIndex: -1,
      ariaLabel: `${name} ${gates[gateIndex]}: ${marks[status].word}`,
      onclick: () => showCell(nodeIndex, gateIndex),
    };
    return element("td", {}, element("button", properties, marks[status].sign));
  });
  const row = element("tr", {}, element("th", { scope: "row" }, name), ...cells);
  row.dataset.nodes = name;
  return row;
});
const head = element(
  "tr",
  {},
  element("th", {}, "Node"),
  ...gates.map((gate) => element("th", { scope: "col" }, gate)),
);
table.append(element("thead", {}, head), element("tbody", {}, ...rows));

const shownRows = () => rows.filter((row) => !row.matches(".unmatched"));

/** The grid is one stop for the Tab key, however many cells it has. */
function makeTabStop(button) {
  table.querySelector("button[tabindex='0']")?.setAttribute("tabindex", "-1");
  button?.setAttribute("tabindex", "0");
}

table.addEventListener("keydown", (event) => {
  const [down, right] =
    { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  const cell = event.target.closest("td");
  if (down === undefined || !cell) return;
  event.preventDefault();
  const shown = shownRows();
  const button =
    shown[shown.indexOf(cell.parentElement) + down]?.cells[cell.cellIndex + right]?.querySelector("button");
  if (!button) return;
  makeTabStop(button);
  button.focus();
});

function writeAddress() {
  const fields = [...new FormData(filters), ["cell", openCell]].filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(fields)}`);
}

function applyFilter() {
  const { node, gate, status } = Object.fromEntries(new FormData(filters));
  const chosen = node.trim() ? filtering.nodesFor(node, nodes) : undefined;
  for (const [index, { statuses }] of nodes.entries())
    rows[index].dataset.status = (gate ? [statuses[gates.indexOf(gate)]] : statuses).join(" ");
  filtering.apply(document.getElementById("filtered"), { chosen, gate, status });
  const shown = shownRows();
  const findings = document.querySelectorAll(".finding:not(.unmatched) tbody:not(.unmatched)").length;
  makeTabStop(shown[0]?.querySelectorAll("button")[Math.max(0, gates.indexOf(gate))]);
  filters.querySelector("output").value =
    chosen?.size === 0
      ? `Nothing matches: no node, serial or rack is "${node.trim()}".`
      : !shown.length && !findings
        ? "Nothing matches."
        : `Showing ${shown.length} of ${nodes.length} nodes. Findings: ${findings}.`;
  writeAddress();
}

function setFilter(fields) {
  for (const name of ["node", "gate", "status"]) filters.elements[name].value = fields[name] ?? "";
  for (const select of filters.querySelectorAll("select")) if (select.selectedIndex < 0) select.value = "";
  applyFilter();
}

async function readAddress() {
  const fields = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [name, gate] = (fields.cell ?? "").split("/");
  const cell = [nodes.findIndex((node) => node.name === name), gates.indexOf(gate)];
  setFilter(fields);
  if (cell.includes(-1)) dialog.close();
  else await showCell(...cell);
}

filters.addEventListener("input", applyFilter);
filters.addEventListener("reset", () => setTimeout(applyFilter));
filters.addEventListener("submit", (event) => event.preventDefault());
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  openCell = "";
  writeAddress();
});
addEventListener("hashchange", readAddress);
document.getElementById("live-grid").hidden = false;
await readAddress();
document.body.classList.add("live");
