// Filters the findings and the grid, and opens a cell's checks. Text only ever goes into the page as text nodes.
const filters = document.getElementById("filters");
const dialog = document.getElementById("checks");
const table = document.querySelector("#live-grid table");

async function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const { marks, gates, nodes } = await unpack("grid-data");
const unpacked = [];

async function openCell(nodeIndex, gateIndex) {
  unpacked[gateIndex] ??= unpack(`checks-${gateIndex}`);
  const { texts, nodes: cells } = await unpacked[gateIndex];
  const { about, rows } = cells[nodeIndex];
  const [node, ...statuses] = nodes[nodeIndex];
  const checks = Array.from({ length: rows.length / 5 }, (_, row) =>
    rows.slice(row * 5, row * 5 + 5).map((at) => texts[at]),
  );
  const isFinding = ([status]) => status !== "pass" && status !== "not-applicable";
  const lines = [...checks.filter(isFinding), ...checks.filter((check) => !isFinding(check))].map(
    ([status, ...rest]) => {
      const outcome = element(
        "td",
        {},
        element("span", { className: `mark ${status}` }, marks[status].sign),
        ` ${marks[status].word}`,
      );
      return element("tr", {}, outcome, ...rest.map((text) => element("td", {}, text)));
    },
  );
  document.getElementById("checks-title").textContent =
    `${node} at ${gates[gateIndex]}: ${marks[statuses[gateIndex]].word}`;
  document.getElementById("checks-about").textContent = about;
  Object.assign(document.getElementById("checks-findings"), {
    hidden: !checks.some(isFinding),
    onclick() {
      dialog.close();
      for (const [name, value] of Object.entries({ node, gate: gates[gateIndex], status: "" }))
        filters.elements[name].value = value;
      applyFilters();
    },
  });
  dialog.querySelector("tbody").replaceChildren(...lines);
  dialog.showModal();
}

const rows = nodes.map(([node, ...statuses], nodeIndex) => {
  const cells = statuses.map((status, gateIndex) => {
    const properties = {
      className: `mark ${status}`,
      tabIndex: -1,
      ariaLabel: `${node} ${gates[gateIndex]}: ${marks[status].word}`,
    };
    return element(
      "td",
      {},
      element("button", { ...properties, onclick: () => openCell(nodeIndex, gateIndex) }, marks[status].sign),
    );
  });
  return element("tr", {}, element("th", { scope: "row" }, node), ...cells);
});
const head = element(
  "tr",
  {},
  element("th", {}, "Node"),
  ...gates.map((gate) => element("th", { scope: "col" }, gate)),
);
table.append(element("thead", {}, head), element("tbody", {}, ...rows));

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
  const shown = rows.filter((row) => !row.hidden);
  const button =
    shown[shown.indexOf(cell.parentElement) + down]?.cells[cell.cellIndex + right]?.querySelector("button");
  if (!button) return;
  makeTabStop(button);
  button.focus();
});

function applyFilters() {
  const { node, gate, status } = Object.fromEntries(new FormData(filters));
  const named = (name) => name.toLowerCase().includes(node.trim().toLowerCase());
  for (const [index, [name, ...statuses]] of nodes.entries()) {
    const considered = gate ? [statuses[gates.indexOf(gate)]] : statuses;
    rows[index].hidden = !named(name) || (status !== "" && !considered.includes(status));
  }
  let findings = 0;
  for (const group of document.querySelectorAll(".finding")) {
    const fits = [group.dataset.gate, ""].includes(gate) && [group.dataset.status, ""].includes(status);
    const bodies = [...group.querySelectorAll("tbody")];
    for (const body of bodies) body.hidden = !fits || !body.dataset.nodes.split(" ").some(named);
    const shown = bodies.filter((body) => !body.hidden).length;
    group.hidden = shown === 0;
    findings += shown;
  }
  const shown = rows.filter((row) => !row.hidden);
  makeTabStop(shown[0]?.querySelectorAll("button")[Math.max(0, gates.indexOf(gate))]);
  filters.querySelector("output").value = `Showing ${shown.length} of ${nodes.length} nodes. Findings: ${findings}.`;
}

filters.addEventListener("input", applyFilters);
filters.addEventListener("reset", () => setTimeout(applyFilters));
filters.addEventListener("submit", (event) => event.preventDefault());
applyFilters();
document.getElementById("live-grid").hidden = false;
document.body.classList.add("live");
