// Lays out the page, from the verdict down to the processes.

const fatalPeak = data.peaks.find((peak) => peak.seconds != null);
const view = { summary: data.summaries[data.focus], axis: fatalPeak ? "seconds" : "steps" };
const anythingGrew = data.lines.some((line) => line.grown >= 2 ** 20);
const charts = html("div", { class: "charts" });
const summaryPicker = html(
  "select",
  { "aria-label": "Process", onchange: ({ target }) => showSummary(data.summaries[target.value]) },
  data.summaries.map((summary, at) => html("option", { value: at }, summary.name)),
);
const axisToggle = toggle("Axis", { steps: "Steps", seconds: "Time" }, view.axis, (axis) => {
  view.axis = axis;
  drawCharts();
});

function drawCharts() {
  const { chart, workers } = view.summary;
  const hasSteps = !workers && chart.steps.at(-1) > chart.steps[0];
  const heldAny = ([, [, highs]]) => highs.some((kib) => kib > 0);
  const domains = [...new Set(Object.entries(chart.series).filter(heldAny).map(([name]) => domainOf(name)))];
  const urgency = (domain) => 2 * (domain === data.failed_domain) + (domain === "host");
  domains.sort((a, b) => urgency(b) - urgency(a));
  const cells = domains.map(() => html("div"));
  axisToggle.style.display = hasSteps ? "" : "none";
  charts.replaceChildren(...(cells.length > 0 ? cells : [html("p", { class: "soft" }, "It ended before any reading.")]));
  domains.forEach((domain, at) => {
    const axis = hasSteps ? view.axis : "seconds";
    const peak = axis === "seconds" && view.summary === data.summaries[data.focus] && fatalPeak?.domain === domain && fatalPeak;
    cells[at].append(...new Chart(view.summary, domain, axis, Math.max(cells[at].clientWidth, 240), 250, peak).draw());
  });
}

function showSummary(summary) {
  view.summary = summary;
  summaryPicker.value = data.summaries.indexOf(summary);
  drawCharts();
  processTable.draw();
}

function summaryLink(summary, text) {
  const onclick = (event) => {
    event.preventDefault();
    showSummary(summary);
    document.getElementById("memory").scrollIntoView({ block: "nearest" });
    (charts.querySelector("svg") ?? summaryPicker).focus({ preventScroll: true });
  };
  return html("button", { class: "link", title: summary.command ?? "Show its memory", onclick }, text);
}

// Findings quote names between backticks.
const withCode = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html("code", {}, part) : part));

function findingCard(finding, at) {
  const kind = html("span", { class: "kind" }, finding.heading);
  let section = "";
  const details = finding.details.map(([label, text]) => {
    section = label || section;
    const look = { at: "code", in: "code", from: "code", stack: "code", try: "try", odd: "odd" };
    return [html("dt", {}, label), html("dd", { class: Object.hasOwn(look, section) && look[section] }, withCode(text))];
  });
  const place = html("code", {}, finding.details.find(([label]) => label === "at")?.[1]);
  const summary = data.summaries[finding.summary];
  const shortcut = data.summaries.length > 1 && [html("dt", {}, "chart"), html("dd", {}, summaryLink(summary, summary.name))];
  return html(
    "details",
    { class: `card finding ${finding.urgent ? "" : "calm"}`, open: finding.active && at === 0 },
    html("summary", {}, kind, html("h2", {}, finding.message), place, html("span", { class: "soft" }, finding.who)),
    html("dl", {}, details, shortcut),
  );
}

function sitesCard() {
  const measure = anythingGrew ? "grown" : "live";
  const most = largest(data.lines.map((line) => line[measure])) || 1;
  const share = (line) => line[measure] > 0 && html("div", { class: "share", style: `width: ${(100 * line[measure]) / most}%` });
  const grown = { title: "Grown", number: true, key: (line) => line.grown, cell: (line) => formatChange(line.grown) };
  const live = { title: "Live", number: true, key: (line) => line.live, cell: (line) => formatBytes(line.live) };
  const columns = [
    { title: "Line", cell: (line) => html("code", { title: line.file }, line.place) },
    { title: "Memory", cell: (line) => line.domain },
    data.lines.some((line) => line.ranks) && { title: "Grew in", cell: (line) => line.ranks },
    live,
    grown,
    { title: "Share", cell: share },
  ];
  const note = html("span", { class: "soft" }, "Summed over all processes. Host figures are sampled estimates.");
  const rows = table(columns.filter(Boolean), data.lines, { firstRows: 6, order: anythingGrew ? grown : live });
  return card("sites", anythingGrew ? "Sites, by growth" : "Sites, by size", note, rows.element);
}

function flameCard() {
  const flame = new Flame(anythingGrew ? "grown" : "live");
  const controls = [
    toggle("Bytes", { grown: "Grown", live: "Live" }, flame.settings.measure, (measure) => flame.change({ measure })),
    toggle("Frames", { own: "My code", all: "All frames" }, "own", (depth) => flame.change({ depth })),
  ];
  return card("flame", "Flame graph", controls, flame.graph, flame.detail);
}

function findingBadges(summary) {
  const findings = summary.marks.map(([finding]) => data.findings[finding]);
  const isFirst = (finding) => findings.find(({ kind }) => kind === finding.kind) === finding;
  return findings.filter(isFirst).map(({ kind, urgent }) => [html("span", { class: urgent ? "kind" : "kind calm" }, kind), " "]);
}

const peakColumn = {
  title: "Peak",
  number: true,
  key: (summary) => summary.peak ?? 0,
  cell: (summary) => summary.main && formatBytes(summary.peak),
};
const processTable = table(
  [
    { title: "Process", key: (summary) => -data.summaries.indexOf(summary), cell: (summary) => summaryLink(summary, summary.name) },
    { title: "Host", cell: (summary) => [summary.host, summary.pid != null && html("span", { class: "soft" }, ` pid ${summary.pid}`)] },
    { title: "Steps", number: true, key: (summary) => summary.steps, cell: (summary) => summary.steps > 0 && formatCount(summary.steps) },
    { title: "Host memory", cell: sparkline },
    peakColumn,
    { title: "Trend", number: true, key: (summary) => summary.rate ?? 0, cell: (summary) => summary.trend },
    { title: "Findings", key: (summary) => summary.marks.length, cell: findingBadges },
    { title: "End", cell: (summary) => summary.end },
  ],
  data.summaries,
  { firstRows: 10, order: data.summaries.length > 10 ? peakColumn : null, isCurrent: (summary) => summary === view.summary },
);

function themeButton() {
  const button = html("button", { onclick: () => setDark(document.documentElement.dataset.theme !== "dark") });
  function setDark(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
  }
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => setDark(system.matches));
  setDark(system.matches);
  return button;
}

const cards = [
  card("memory", "Memory", [data.summaries.length > 1 && summaryPicker, axisToggle], charts),
  ...(data.peaks.length > 0 ? [card("peak", "What the peak is made of", null, data.peaks.map(peakPicture))] : []),
  ...(data.lines.length > 0 ? [sitesCard(), flameCard()] : []),
  card("processes", "Processes", null, processTable.element),
];
if (fatalPeak) cards.unshift(...cards.splice(1, 1));
const links = cards.map(({ id }) => html("a", { href: `#${id}` }, id[0].toUpperCase() + id.slice(1)));

document.body.append(
  html(
    "header",
    {},
    html("nav", {}, html("strong", {}, "memvigil"), links, themeButton()),
    html("h1", { class: data.healthy && "healthy" }, data.verdict[0].toUpperCase() + data.verdict.slice(1)),
    html("p", {}, html("code", {}, data.command)),
    html("p", { class: "facts soft" }, data.facts.map((fact) => html("span", {}, fact))),
  ),
  html(
    "main",
    { class: data.healthy && "healthy-run" },
    data.findings.length > 0 && html("section", { id: "findings", "aria-label": "Findings" }, data.findings.map(findingCard)),
    data.notices.length > 0 && html("ul", { class: "card notices" }, data.notices.map((text) => html("li", {}, text))),
    cards,
  ),
  html("footer", {}, `memvigil ${data.version}. In a chart, the line is the lowest value of each stretch, and the band reaches its highest.`),
);
showSummary(view.summary);
addEventListener("resize", drawCharts);
