// Draws the charts of report/chart.py with Plotly.
const plotlyReady = (async () => {
  const text = atob(byId("plotly").textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  const script = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  document.head.append(element("script", await new Response(script).text()));
})();
const FONT = "Helvetica, Arial, sans-serif";
const ROW_HEIGHT = 20;
const MARKERS = { circle: "circle", square: "square", triangle: "triangle-up" };
const redraw = new Map();

// Plotly reads HTML and TeX in its texts, and a name must stay text.
const plain = (text) => text.replace(/[&<>$]/g, (mark) => `&#${mark.charCodeAt(0)};`);

function trace(series, lying) {
  const tips = series.genes.length ? series.genes.map(geneTip) : series.tips;
  const shared = {
    x: series.x, y: series.y, name: plain(series.name), showlegend: Boolean(series.name),
    hovertext: tips.map(plain), hoverinfo: tips.length ? "text" : "skip",
  };
  const color = series.colour;
  if (series.kind === "bars") return { ...shared, type: "bar", orientation: lying ? "h" : "v", marker: { color } };
  if (series.kind === "line") return { ...shared, mode: "lines", line: { color, width: series.size } };
  const marker = { color, size: series.size, symbol: MARKERS[series.marker] };
  return { ...shared, mode: "markers", marker };
}

function rule({ x, y, colour, size, dashed, name }) {
  const place = x.length
    ? { x0: x[0], x1: x[0], yref: "paper", y0: 0, y1: 1 }
    : { y0: y[0], y1: y[0], xref: "paper", x0: 0, x1: 1 };
  const line = { color: colour, width: size, dash: dashed ? "dash" : "solid" };
  return { type: "line", ...place, line, name: plain(name), showlegend: Boolean(name) };
}

// Whole numbers such as 0.2 and 500, where Plotly would write a lone 2 or 5.
function logTicks(low, high) {
  const ticks = [];
  const decades = Math.log10(high / low);
  const every = Math.ceil(decades / 7);
  for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power += every) {
    for (const digit of decades < 2.2 ? [1, 2, 5] : [1]) ticks.push(Number(`${digit}e${power}`));
  }
  return { tickvals: ticks, ticktext: ticks.map((tick) => tick.toLocaleString("en", { maximumSignificantDigits: 1 })) };
}

function axis(chart, side) {
  const { title, log, names } = chart[side];
  let { limits } = chart[side];
  const layout = {
    title: { text: plain(title), standoff: 8, font: { size: 12 } }, type: log ? "log" : "linear",
    fixedrange: true, zeroline: false, gridcolor: "#edf0f3", linecolor: "#9aa5b1", showline: true,
  };
  if (chart.is_map) return { ...layout, showgrid: false, showticklabels: false, scaleanchor: side === "y" ? "x" : undefined };
  if (names.length) {
    const range = [-0.6, names.length - 0.4];
    const ticktext = names.map((name, place) => (chart.headings?.[place] ? `<b>${plain(name)}</b>` : plain(name)));
    const ticks = { tickvals: names.map((_, place) => place), ticktext, ticklabelstandoff: 4 };
    return { ...layout, ...ticks, showgrid: false, range: side === "y" ? range.reverse() : range };
  }
  if (!log) return { ...layout, range: limits ?? undefined };
  if (!limits) {
    const values = chart.series.flatMap((series) => series[side]).filter((value) => value > 0);
    limits = [Math.min(...values) / 1.6, Math.max(...values) * 1.6];
  }
  return { ...layout, range: limits.map(Math.log10), ...logTicks(...limits) };
}

// Room for the labels. Plotly can find it too, but only by drawing a chart several times.
const ruler = element("canvas").getContext("2d");
function margins(chart, width, size) {
  ruler.font = `bold ${size}px ${FONT}`;
  const widest = (names) => Math.max(0, ...names.map((name) => ruler.measureText(name).width));
  const left = chart.y.names.length ? Math.min(widest(chart.y.names) + 10, 0.6 * width) : chart.is_map ? 30 : 64;
  const upright = widest(chart.x.names) * chart.x.names.length > width - left;
  const bottom = 48 + (upright ? widest(chart.x.names) : 0);
  return { upright, margin: { l: left, r: 16, t: width < 440 ? 48 : 30, b: bottom, autoexpand: false } };
}

async function drawChart(holder, chart, leastHeight) {
  await plotlyReady;
  const target = holder.querySelector(".chart");
  redraw.set(target, () => drawChart(holder, chart, leastHeight));
  const [width, height] = [target.clientWidth, Math.max(leastHeight, 90 + ROW_HEIGHT * chart.y.names.length)];
  const drawn = chart.series.filter((series) => series.kind !== "rule");
  const scaled = (side, value) => (chart[side].log ? Math.log10(value) : value);
  const size = width < 400 ? 10.5 : 11.5;
  const { margin, upright } = margins(chart, width, size);
  const layout = {
    width, height, margin, hovermode: "closest", dragmode: false,
    font: { family: FONT, size, color: "#1f2933" },
    xaxis: { ...axis(chart, "x"), tickangle: upright ? -90 : 0 }, yaxis: axis(chart, "y"), bargap: 0.25,
    shapes: chart.series.filter((series) => series.kind === "rule").map(rule),
    showlegend: chart.series.some((series) => series.name),
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", itemsizing: "trace" },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#9aa5b1", font: { color: "#1f2933" } },
    annotations: chart.labels.map(({ x, y, text }) => ({
      x: scaled("x", x), y: scaled("y", y), text: plain(text), showarrow: false, xanchor: "left", xshift: 6,
      bgcolor: "rgba(255, 255, 255, 0.7)", borderpad: 0,
    })),
  };
  const lying = chart.y.names.length > 0;
  await Plotly.react(target, drawn.map((series) => trace(series, lying)), layout, { displayModeBar: false });
  target.removeAllListeners("plotly_click");
  target.on("plotly_click", ({ points: [{ curveNumber, pointNumber }] }) => {
    const { genes, links } = drawn[curveNumber];
    if (genes.length) openGene(genes[pointNumber]);
    if (links.length) location.href = links[pointNumber];
  });
  // With a view box, the print style can scale the chart to the paper.
  for (const svg of target.querySelectorAll(".main-svg")) svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  target.style.setProperty("--ratio", width / height);
}

addEventListener("resize", () => {
  if (matchMedia("print").matches) return;
  for (const [target, draw] of redraw) {
    if (target.clientWidth && target.clientWidth !== target.layout.width) draw();
  }
});

for (const button of document.querySelectorAll("figure [data-format]")) {
  const holder = button.closest("figure");
  button.onclick = async () => {
    await plotlyReady;
    const target = holder.querySelector(".chart");
    const { format } = button.dataset;
    const { width, height } = target.layout;
    const filename = fileName(holder.dataset.name ?? holder.id.replace("figure-", ""));
    await Plotly.downloadImage(target, { format, filename, width, height, scale: format === "png" ? 4 : 1 });
  };
}

// One figure a turn, so that the page answers while it is drawn.
(async () => {
  for (const { name, charts, height } of data.figures) {
    const holder = byId(`figure-${name}`);
    const menu = holder.querySelector("select");
    const draw = () => drawChart(holder, charts[menu?.selectedIndex ?? 0], height);
    if (menu) menu.onchange = draw;
    await draw();
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.classList.add("drawn");
})();
