// The gene table and the panel of one gene. Their state is in the address, so Back restores it.
const PAGE = 20;
const MOST_PARTIAL_NAMES = 5; // a longer list is matched by whole names only
const genes = data.genes;
const everyRow = genes.gene.map((_, row) => row);

const wordsOf = (key, row) => genes[key].words[genes[key].places[row]] ?? null;
const codeOf = (key, row) => genes[key].codes[genes[key].places[row]] ?? null;
const fixed = (digits) => {
  const format = new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return (value) => (value === null ? "" : Math.abs(value) < 1e9 ? format.format(value) : value.toExponential(1));
};
const [whole, tenths] = [fixed(0), fixed(1)];
const percent = (value) => (value === null ? "" : `${tenths(100 * value)}%`);
const significant = (value, digits) => String(Number(value.toPrecision(digits)));
const small = (value) =>
  value === null ? "" : value < 1e-12 ? "<1e-12" : value < 0.001 ? value.toExponential(1) : significant(value, 2);
const meanOf = (row) => genes.total_counts[row] / data.cells;
const interval = (row) =>
  genes.pi_low[row] === null ? "" : `${tenths(100 * genes.pi_low[row])}–${percent(genes.pi_high[row])}`;

function why(row) {
  const cause = wordsOf("cause", row);
  return [wordsOf("reason", row), cause && `surplus from ${cause}`].filter(Boolean).join("; ") || null;
}

// A column's `value` sorts it and `show` gives its text. A narrow screen omits the minor ones.
const stored = (key) => (row) => genes[key][row];
const numeric = (key, heading, format, kind = "") =>
  ({ key, heading, kind, value: stored(key), show: (row) => format(genes[key][row]) });
const COLUMNS = [
  { key: "gene", heading: "Gene", kind: "text", value: stored("gene") },
  ...(genes.alias ? [{ key: "alias", heading: "Other name", kind: "text alias minor", value: stored("alias") }] : []),
  { key: "verdict", heading: "Verdict", kind: "text verdict", value: (row) => wordsOf("verdict", row) },
  { key: "why", heading: "Why", kind: "text minor", value: why },
  { key: "mean", heading: "Mean count", kind: "minor", value: meanOf, show: (row) => significant(meanOf(row), 3) },
  numeric("observed_zeros", "Observed zeros", whole, "minor"),
  numeric("expected_zeros", "Expected zeros", tenths, "minor"),
  numeric("pi", "pi", percent),
  { key: "pi_low", heading: "95% interval", kind: "", value: stored("pi_low"), show: interval },
  numeric("q", "q", small),
];

const FILTERS = [
  { code: "", name: "All genes", rows: everyRow },
  ...genes.verdict.codes.map((code, place) => ({
    code,
    name: `${genes.verdict.words[place]} (${code})`,
    rows: everyRow.filter((row) => genes.verdict.places[row] === place),
  })),
  ...data.within.filter(({ rows }) => rows.length).map(({ name, rows }) => ({
    code: `within:${name}`, name: `extra zeros within ${name}`, rows,
  })),
];

const nameLists = [genes.gene, genes.alias ?? []].map((names) => names.map((name) => name.toLowerCase()));
// An Ensembl id is the same gene with or without its version.
const unversioned = (name) => (name.startsWith("ens") ? name.replace(/\.\d+$/, "") : name);
const rowsByName = new Map();
for (const names of nameLists) {
  names.forEach((name, row) => {
    const key = unversioned(name);
    rowsByName.get(key)?.push(row) ?? rowsByName.set(key, [row]);
  });
}

function exactly(name) {
  const rows = rowsByName.get(unversioned(name.toLowerCase())) ?? [];
  return [...rows].sort((a, b) => (genes.gene[b] === name) - (genes.gene[a] === name));
}

// Rows in tiers: whole names as typed, names that start with a word, and names that hold it.
// In a list of several names, one that is found whole is not searched further.
function search(query) {
  const words = exactly(query).length ? [query] : query.split(/[\s,;]+/).filter(Boolean);
  const [exact, starting, holding, missing] = [[], [], [], []];
  for (const word of words) {
    const [found, lower] = [exactly(word), word.toLowerCase()];
    const before = starting.length + holding.length;
    exact.push(...found);
    if (words.length === 1 || (!found.length && words.length <= MOST_PARTIAL_NAMES)) {
      for (const names of nameLists) {
        names.forEach((name, row) => {
          const place = name.indexOf(lower);
          if (place >= 0) (place ? holding : starting).push(row);
        });
      }
    }
    if (!found.length && starting.length + holding.length === before) missing.push(word);
  }
  return { tiers: [exact, starting, holding], missing };
}

let state = new URLSearchParams();
let matches = everyRow;
let unknownNames = [];
let openRow = null;

function findMatches() {
  const query = (state.get("search") ?? "").trim();
  const { tiers, missing } = query ? search(query) : { tiers: [everyRow], missing: [] };
  const wanted = new Set((FILTERS.find(({ code }) => code === state.get("verdict")) ?? FILTERS[0]).rows);
  const sorted = COLUMNS.findIndex(({ key }) => key === state.get("sort"));
  const sign = state.has("descending") ? -1 : 1;
  const [exact, ...partial] = tiers.map((rows) => rows.filter((row) => wanted.delete(row)));
  const inOrder = (rows) => (sorted < 0 ? rows : sortedBy(rows, COLUMNS[sorted].value, sign));
  [matches, unknownNames] = [inOrder(exact).concat(inOrder([].concat(...partial))), missing];
  const headings = byId("genes").tHead.rows[0].cells;
  markSorted(headings, headings[sorted], sign);
}

function firstShown() {
  const page = Math.min(Number(state.get("page")) || 0, Math.ceil(matches.length / PAGE) - 1);
  return PAGE * Math.max(page, 0);
}

function drawTable() {
  const first = firstShown();
  const last = Math.min(first + PAGE, matches.length);
  const lines = matches.slice(first, last).map((row) => {
    const line = element("tr", "", codeOf("verdict", row));
    line.dataset.row = row;
    line.append(...COLUMNS.map(({ kind, value, show }) => element("td", (show ?? value)(row) ?? "", kind)));
    line.firstChild.replaceChildren(element("button", genes.gene[row], "gene"));
    return line;
  });
  byId("genes").tBodies[0].replaceChildren(...lines);
  allowBreaks(byId("genes").querySelectorAll("td.text"));
  const unknown = unknownNames.length ? `Not found: ${unknownNames.slice(0, 10).join(", ")}${unknownNames.length > 10 ? ", …" : ""}. ` : "";
  byId("position").textContent = unknown + (last ? `${whole(first + 1)} to ${whole(last)} of ${whole(matches.length)}` : "No match");
  byId("previous").disabled = first === 0;
  byId("next").disabled = last === matches.length;
}

function geneTip(row) {
  return `${[genes.gene[row], genes.alias?.[row]].filter(Boolean).join(" ")}: pi ${percent(genes.pi[row])} (${interval(row)})`;
}

function geneFacts(row) {
  const verdict = element("p", `${wordsOf("verdict", row)} `, `answer ${codeOf("verdict", row)}`);
  verdict.append(element("code", codeOf("verdict", row), "code"));
  const within = data.within.filter(({ rows }) => rows.includes(row)).map(({ name }) => name);
  const d0 = genes.d0[row] === null ? "" : ` (D0 ${tenths(genes.d0[row])})`;
  const sentences = [
    why(row) && `Why: ${why(row)}.`,
    `${whole(genes.observed_zeros[row])} of ${whole(data.cells)} cells have a zero, and the model expects ` +
      `${tenths(genes.expected_zeros[row])}${d0}. The mean count is ${significant(meanOf(row), 3)}.`,
    genes.pi[row] !== null && `pi is ${percent(genes.pi[row])} (95% interval ${interval(row)}); q ${small(genes.q[row])}.`,
    within.length && `It has extra zeros within: ${within.join(", ")}.`,
  ];
  return [verdict, ...sentences.filter(Boolean).map((sentence) => element("p", sentence))];
}

// An empty chart of observed and expected values, filled in along the axis that has the names.
function filled(chart, named, names, values, tips) {
  const [other, places] = [named === "x" ? "y" : "x", names.map((_, place) => place)];
  const series = chart.series.map((each, n) => ({ ...each, [named]: places, [other]: values[n], tips }));
  return { ...chart, [named]: { ...chart[named], names }, series };
}

function countChart(row) {
  const [low, observed, expected] = ["low", "observed", "expected"].map((key) =>
    data.counts[key].slice(data.counts.starts[row], data.counts.starts[row + 1]));
  const names = low.map((from, n) => (n === low.length - 1 ? `${from}+` : low[n + 1] > from + 1 ? `${from}–${low[n + 1] - 1}` : `${from}`));
  const tips = names.map((name, n) => `${name}: ${whole(observed[n])} cells, ${tenths(expected[n])} expected`);
  return names.length ? filled(data.count_chart, "x", names, [observed, expected], tips) : null;
}

function groupChart(row) {
  const [names, observed, expected, tips] = [[], [], [], []];
  const add = (...values) => [names, observed, expected, tips].forEach((list, n) => list.push(values[n] ?? null));
  for (const grouping of data.groupings) {
    const shown = grouping.shown[row];
    const some = shown.length < grouping.labels.length ? `, furthest ${shown.length}` : "";
    add(`${grouping.title.slice(0, 24)}${some}`, null, null, "");
    shown.forEach((group, n) => {
      const [cells, seen, due] = [grouping.cells[group], grouping.observed[row][n], grouping.expected[row][n]];
      const tip = `${whole(seen)} of ${whole(cells)} cells, ${tenths(due)} expected`;
      add(grouping.labels[group], (100 * seen) / cells, (100 * due) / cells, tip);
    });
  }
  const chart = filled(data.group_chart, "y", names, [observed, expected], tips);
  return names.length ? { ...chart, headings: names.map((_, n) => !tips[n]) } : null;
}

function drawGene() {
  const named = state.has("gene") ? exactly(state.get("gene")) : [];
  const row = named[Number(state.get("repeat"))] ?? null;
  if (row === openRow) return;
  if (row === null) document.querySelector(`#genes [data-row="${openRow}"] button`)?.focus({ preventScroll: true });
  [openRow, byId("gene").hidden] = [row, row === null];
  if (row === null) return;
  byId("gene-name").replaceChildren(genes.gene[row], " ", element("small", genes.alias?.[row] ?? ""));
  byId("gene-facts").replaceChildren(...geneFacts(row));
  byId("gene").focus({ preventScroll: true });
  const pictured = row < data.pictured;
  for (const [name, chart, height] of [
    ["counts", pictured && data.counts && countChart(row), 250],
    ["groups", pictured && groupChart(row), 180],
  ]) {
    const holder = byId(`figure-gene-${name}`);
    [holder.hidden, holder.dataset.name] = [!chart, `${genes.gene[row]}_${name}`];
    if (chart) drawChart(holder, chart, height);
  }
}

// Only opening a gene makes a step in the history, so that Back closes it.
function change(values, draw, step = false) {
  for (const [key, value] of Object.entries(values)) value ? state.set(key, value) : state.delete(key);
  draw();
  history[step ? "pushState" : "replaceState"](null, "", `#${state}`);
}

function select(values) {
  change({ ...values, page: 0 }, () => { findMatches(); drawTable(); });
}

function openGene(row) {
  const gene = genes.gene[row];
  change({ gene, repeat: exactly(gene).indexOf(row) }, drawGene, openRow === null);
}

function restore() {
  state = new URLSearchParams(location.hash.slice(1));
  byId("search").value = state.get("search") ?? "";
  byId("verdict").value = state.get("verdict") ?? "";
  findMatches();
  drawTable();
  drawGene();
}

function saveGenes() {
  const columns = {
    gene: stored("gene"),
    ...(genes.alias && { alias: stored("alias") }),
    verdict: (row) => codeOf("verdict", row),
    why,
    mean_count: (row) => Number(meanOf(row).toPrecision(5)),
  };
  for (const key of ["observed_zeros", "expected_zeros", "d0", "pi", "pi_low", "pi_high", "q"]) columns[key] = stored(key);
  const rows = matches.map((row) => Object.values(columns).map((value) => value(row)));
  saveTable("genes", [Object.keys(columns), ...rows]);
}

for (const { key, heading, kind } of COLUMNS) {
  const cell = byId("genes").tHead.rows[0].appendChild(element("th", "", kind));
  cell.append(element("button", heading));
  cell.onclick = () => select({ sort: key, descending: cell.getAttribute("aria-sort") === "ascending" });
}
for (const { code, name, rows } of FILTERS) byId("verdict").add(new Option(`${name}: ${whole(rows.length)}`, code));
byId("search").oninput = () => select({ search: byId("search").value });
byId("verdict").onchange = () => select({ verdict: byId("verdict").value });
byId("previous").onclick = () => change({ page: firstShown() / PAGE - 1 }, drawTable);
byId("next").onclick = () => change({ page: firstShown() / PAGE + 1 }, drawTable);
byId("download").onclick = saveGenes;
byId("close").onclick = () => change({ gene: "", repeat: 0 }, drawGene);
addEventListener("keydown", ({ key }) => key === "Escape" && openRow !== null && byId("close").click());
addEventListener("click", (event) => {
  const [gene, question] = [event.target.closest("[data-row]"), event.target.closest(".question")];
  if (gene) openGene(Number(gene.dataset.row));
  if (question) {
    event.preventDefault(); // the address holds the table's state
    document.querySelector(question.hash)?.scrollIntoView({ behavior: "smooth" });
  }
});
addEventListener("popstate", restore);
restore();
