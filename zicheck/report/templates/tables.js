"use strict";
// What every page shares, and the sorting and saving of the tables that are written as HTML.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function fileName(title) {
  return `${data.sample}_${title}`.replace(/[^\p{L}\p{N}-]+/gu, "_").slice(0, 120);
}

// As in zicheck's own tables, an apostrophe keeps a spreadsheet from running a name as a formula.
function tsvField(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^'*[=+\-@]/.test(value) ? `'${value}` : value;
  return /["\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveTable(title, rows) {
  const lines = rows.map((row) => `${row.map(tsvField).join("\t")}\n`);
  const link = element("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/tab-separated-values" }));
  link.download = `${fileName(title)}.tsv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Text sorts without regard to case, and gene9 before gene10. Missing values always go last.
function sortedBy(items, valueOf, sign) {
  const natural = (text) => text.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(12, "0"));
  const keys = items.map(valueOf).map((value) => (typeof value === "string" ? natural(value) : value));
  const order = keys.map((_, place) => place).sort((first, second) => {
    const a = keys[first];
    const b = keys[second];
    return a === null || b === null ? (a === null) - (b === null) : a === b ? 0 : a < b ? -sign : sign;
  });
  return order.map((place) => items[place]);
}

function markSorted(headings, sorted, sign) {
  for (const heading of headings) heading.removeAttribute("aria-sort");
  sorted?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

// Short texts stay on one line, and only a very long word may break in the middle.
function allowBreaks(cells) {
  for (const { classList, textContent } of cells) {
    classList.toggle("short", textContent.length <= 14);
    classList.toggle("long", /\S{20}/.test(textContent));
  }
}

// A number without its separators; other text as it is shown.
function cellValue(cell) {
  const text = cell.textContent.trim();
  if (cell.classList.contains("text")) return text;
  const number = Number(text.replaceAll(",", ""));
  return text === "-" ? null : Number.isNaN(number) ? text : number;
}

for (const holder of document.querySelectorAll(".table")) {
  const table = holder.querySelector("table");
  const [headings, body] = [table.tHead.rows[0].cells, table.tBodies[0]];
  allowBreaks(body.querySelectorAll(".text"));
  holder.querySelector(".tools button").onclick = () => {
    const rows = [...table.rows].map((row) => [...row.cells].map(cellValue));
    saveTable(holder.querySelector("h3").textContent, rows);
  };
  if (!holder.closest(".pair")) {
    for (const heading of headings) {
      heading.replaceChildren(element("button", heading.textContent));
      heading.onclick = () => {
        const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
        body.append(...sortedBy([...body.rows], (row) => cellValue(row.cells[heading.cellIndex]), sign));
        markSorted(headings, heading, sign);
      };
    }
  }
}
