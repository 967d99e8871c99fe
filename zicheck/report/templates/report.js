"use strict";
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const columns = JSON.parse(byId("gene-columns").textContent);
const [names, verdicts, causes] = columns.map((column) => column.values);
const order = names.map((_, row) => row);
const words = new Intl.Collator("en", { numeric: true });
let matches = order;
let first = 0;

function shown(value, decimals) {
  if (value === null || decimals === null) return value ?? "";
  if (decimals < 0) return value > 0 && value < 0.001 ? value.toExponential(1) : String(value);
  return value.toFixed(decimals);
}

function draw() {
  const body = byId("genes").tBodies[0];
  body.replaceChildren();
  for (const row of matches.slice(first, first + PAGE)) {
    const line = body.insertRow();
    line.className = verdicts[row];
    for (const { values, decimals } of columns) {
      const cell = line.insertCell();
      cell.textContent = shown(values[row], decimals);
      cell.classList.toggle("text", decimals === null);
    }
  }
  const last = Math.min(first + PAGE, matches.length);
  byId("position").textContent = last ? `${first + 1} to ${last} of ${matches.length}` : "No match";
  byId("previous").disabled = first === 0;
  byId("next").disabled = last === matches.length;
}

// Verdicts and causes match from their start, so that "excess" does not find "no_excess".
function search() {
  const query = byId("search").value.trim().toLowerCase();
  const code = query.replaceAll(" ", "_");
  const starts = (text) => code.length > 3 && text?.toLowerCase().startsWith(code);
  const named = (row) => names[row].toLowerCase().includes(query);
  matches = order.filter((row) => named(row) || starts(verdicts[row]) || starts(causes[row]));
  first = 0;
  draw();
}

// Empty fields go last in both directions.
function sort(heading, { values, decimals }) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = decimals === null ? words.compare : (a, b) => a - b;
  order.sort((i, j) => {
    const [a, b] = [values[i], values[j]];
    return a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b);
  });
  search();
}

for (const column of columns) {
  const heading = byId("genes").tHead.rows[0].appendChild(document.createElement("th"));
  heading.appendChild(document.createElement("button")).textContent = column.heading;
  heading.classList.toggle("text", column.decimals === null);
  heading.onclick = () => sort(heading, column);
}
byId("search").oninput = search;
byId("previous").onclick = () => { first -= PAGE; draw(); };
byId("next").onclick = () => { first += PAGE; draw(); };
draw();
