// The chart of one domain of one process. Series arrive in KiB, as columns of lows and of highs.

const MAX_PEERS = 96;
const JOB_SERIES = "host.job";
const MARGIN = { left: 62, right: 10, top: 22, bottom: 22 };

const domainOf = (series) => series.split(".")[0];
const viewOf = (series) =>
  series === JOB_SERIES ? "whole job" : series.slice(domainOf(series).length + 1) || "live";
const withoutOrdinal = (series) => series.replace(/:\d+/, "");
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

// [x, bytes] for each point at which the column was read.
const pointsOf = (xs, column) => column.flatMap((kib, at) => (kib == null ? [] : [[xs[at], kib * 1024]]));

function ticks(low, high, count, roundStride) {
  const stride = roundStride((high - low) / count);
  const first = Math.ceil(low / stride);
  return Array.from({ length: Math.floor(high / stride) - first + 1 }, (_, at) => (first + at) * stride);
}

const binaryStride = (rough) => 2 ** Math.ceil(Math.log2(rough));

function decimalStride(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

const countStride = (rough) => Math.max(decimalStride(rough), 1);

function timeStride(rough) {
  const stride = [10, 30, 60, 120, 300, 600, 1800, 3600].find((seconds) => seconds >= rough);
  return rough <= 5 ? decimalStride(rough) : (stride ?? 3600 * decimalStride(rough / 3600));
}

class Chart {
  // `axis` is "steps" or "seconds". `peak` is one that the readings may have missed.
  constructor(summary, domain, axis, width, height, peak) {
    Object.assign(this, { summary, domain, axis, width, height, peak });
    this.xs = summary.chart[axis];
    this.names = Object.keys(summary.chart.series).filter((name) => domainOf(name) === domain);
    this.names.sort((a, b) => (b === JOB_SERIES) - (a === JOB_SERIES));
    this.marks = summary.marks
      .filter((mark) => mark[1] === domain)
      .map(([finding, , step, seconds, perStep, perSecond]) => ({
        finding: data.findings[finding],
        x: axis === "steps" ? step : seconds,
        rate: axis === "steps" ? perStep : perSecond,
      }));
    this.traced = this.names.includes(summary.main) ? summary.main : this.names[0];
    this.peers = this.findPeers();
    this.forecast = this.project();
    this.chooseScales();
  }

  findPeers() {
    const { summary } = this;
    const roleOf = ({ workers, steps, command }) => `${workers} ${steps > 0} ${command}`;
    const others = data.summaries.filter((other) => other !== summary && roleOf(other) === roleOf(summary));
    const highsOf = ({ chart }) => {
      const name = Object.keys(chart.series).find((key) => withoutOrdinal(key) === withoutOrdinal(this.traced));
      return name ? pointsOf(chart[this.axis], chart.series[name][1]) : [];
    };
    // Taken evenly by peak, so that the highest and the lowest are both drawn.
    const all = others.map(highsOf).filter((line) => line.length > 1);
    const byPeak = all.map((line) => [largest(line.map(([, y]) => y)), line]).sort((a, b) => b[0] - a[0]);
    const stride = Math.ceil(all.length / MAX_PEERS);
    return byPeak.filter((_, at) => at % stride === 0 || at === all.length - 1).map(([, line]) => line);
  }

  // The present growth carried on for a quarter of the run.
  project() {
    const ratesOf = (kind) => this.marks.filter((mark) => mark.finding.kind === kind).map((mark) => mark.rate);
    const rate = ratesOf("leak").reduce((sum, each) => sum + each, 0) || largest(ratesOf("oom_forecast"));
    const from = pointsOf(this.xs, this.summary.chart.series[this.traced][0]).at(-1);
    const span = (largest(this.xs) - Math.min(...this.xs)) / 4;
    if (this.peak || rate <= 0 || !from || span <= 0) return null;
    return [from, [from[0] + span, from[1] + rate * span]];
  }

  chooseScales() {
    const own = this.names.flatMap((name) => pointsOf(this.xs, this.summary.chart.series[name][1]));
    const points = [...own, ...(this.forecast ?? []), ...(this.peak ? [[this.peak.seconds, this.peak.bytes]] : [])];
    const peak = largest([...points, ...this.peers.flat()].map(([, y]) => y));
    const [limit = 0, source] = this.summary.limits[this.domain] ?? [];
    // A far limit would flatten the lines, so it is named but not drawn.
    this.limit = limit > 0 && { bytes: limit, source, drawn: limit <= peak * 2.5 };
    this.top = Math.max(peak, this.limit.drawn ? limit : 0, 1024) * 1.04;
    this.first = Math.min(...this.xs);
    this.last = Math.max(largest(points.map(([x]) => x)), this.first + 1);
  }

  x(value) {
    const share = Math.min(Math.max((value - this.first) / (this.last - this.first), 0), 1);
    return MARGIN.left + share * (this.width - MARGIN.left - MARGIN.right);
  }

  y(bytes) {
    return MARGIN.top + (1 - Math.max(bytes, 0) / this.top) * (this.height - MARGIN.top - MARGIN.bottom);
  }

  path(points, attributes) {
    const steps = points.map(([x, bytes]) => `${this.x(x).toFixed(1)},${this.y(bytes).toFixed(1)}`);
    return steps.length > 0 && svg("path", { d: `M${steps.join("L")}`, ...attributes });
  }

  across(bytes, kind) {
    return this.path([[this.first, bytes], [this.last, bytes]], { class: kind });
  }

  upright(x, kind) {
    return this.path([[x, 0], [x, this.top]], { class: kind });
  }

  drawAxes() {
    const [format, stride] = this.axis === "steps" ? [formatCount, countStride] : [formatSeconds, timeStride];
    const below = (x) => ({ x: this.x(x), y: this.height - 4, "text-anchor": "middle" });
    return [
      ticks(0, this.top, 5, binaryStride).map((bytes) => [
        this.across(bytes, "grid"),
        svg("text", { x: MARGIN.left - 8, y: this.y(bytes) + 4, "text-anchor": "end" }, formatBytes(bytes)),
      ]),
      ticks(this.first, this.last, this.width / 110, stride).map((x) => svg("text", below(x), format(x))),
    ];
  }

  // A phase that covers most of the run is the ordinary state, and is left unshaded.
  drawPhases() {
    const entries = Object.entries(this.summary.chart.phases);
    const isRare = (name) => entries.filter(([, other]) => other === name).length < this.xs.length * 0.7;
    const rare = entries.filter(([, name]) => isRare(name));
    this.phaseNames = [...new Set(rare.map(([, name]) => name))];
    return rare.map(([at]) => {
      const [from, to] = [this.x(this.xs[Math.max(at - 1, 0)]), this.x(this.xs[at])];
      const width = Math.max(to - from, 2);
      return svg("rect", { class: "phase", x: to - width, width, y: MARGIN.top, height: this.y(0) - MARGIN.top });
    });
  }

  drawSeries(name, at) {
    const [lows, highs] = this.summary.chart.series[name].map((column) => pointsOf(this.xs, column));
    const colour = `var(--series-${at % 4})`;
    const [x, bytes] = lows.at(-1);
    return [
      this.path([...highs, ...[...lows].reverse()], { style: `fill: ${colour}`, opacity: 0.18 }),
      this.path(highs, { style: `stroke: ${colour}`, opacity: 0.6 }),
      this.path(lows, { style: `stroke: ${colour}`, "stroke-width": 2, "data-series": name }),
      svg("circle", { cx: this.x(x), cy: this.y(bytes), r: 3, style: `fill: ${colour}` }),
    ];
  }

  drawPeak() {
    const { seconds, bytes } = this.peak;
    const total = this.names.includes(JOB_SERIES) ? JOB_SERIES : this.traced;
    const before = pointsOf(this.xs, this.summary.chart.series[total][1]).filter(([x]) => x <= seconds).slice(-1);
    const place = { x: this.x(seconds) - 9, y: this.y(bytes) + 16, class: "alarm", "text-anchor": "end" };
    return [
      this.path([...before, [seconds, bytes]], { class: "forecast" }),
      svg("circle", { class: "peak", cx: this.x(seconds), cy: this.y(bytes), r: 5 }),
      svg("text", place, `peak: ${formatBytes(bytes)}`),
    ];
  }

  drawLimit() {
    if (!this.limit) return null;
    const { bytes, source, drawn } = this.limit;
    const place = { x: this.x(this.last), y: drawn ? this.y(bytes) - 6 : 12, "text-anchor": "end" };
    const text = `${source || "limit"}: ${formatBytes(bytes)}${drawn ? "" : " ↑"}`;
    return [drawn && this.across(bytes, "limit"), svg("text", { ...place, class: drawn && "alarm" }, text)];
  }

  drawMark({ finding, x }, at) {
    const leftward = this.x(x) > this.width - 130;
    const place = { x: this.x(x) + (leftward ? -5 : 5), y: this.y(0) - 7 - 15 * at };
    const label = svg("text", { ...place, class: "alarm", "text-anchor": leftward && "end" }, finding.kind);
    return [this.upright(x, "mark"), label];
  }

  // Shows the values at one point in the legend.
  point(at) {
    this.at = Math.min(Math.max(at, 0), this.xs.length - 1);
    const { series, steps, seconds, phases } = this.summary.chart;
    this.names.forEach((name, position) => {
      const [low, high] = series[name].map((column) => column[this.at]);
      const ends = low == null ? ["–"] : [...new Set([low, high].map((kib) => formatBytes(kib * 1024)))];
      this.values[position].textContent = ends.join(" – ");
    });
    const step = this.summary.steps > 0 && `step ${formatCount(steps[this.at])}`;
    this.when.textContent = [step, formatSeconds(seconds[this.at]), phases[this.at]].filter(Boolean).join(" · ");
    this.cursor.setAttribute("transform", `translate(${this.x(this.xs[this.at]) - MARGIN.left})`);
    this.cursor.setAttribute("opacity", this.at < this.xs.length - 1 ? 1 : 0);
  }

  followPointer(event) {
    const x = event.clientX - event.currentTarget.getBoundingClientRect().left;
    const distances = this.xs.map((value) => Math.abs(this.x(value) - x));
    this.point(distances.lastIndexOf(Math.min(...distances)));
  }

  followKey(event) {
    const stride = event.shiftKey ? 10 : 1;
    const moves = { ArrowLeft: this.at - stride, ArrowRight: this.at + stride, Home: 0, End: Infinity };
    if (!(event.key in moves)) return;
    event.preventDefault();
    this.point(moves[event.key]);
  }

  drawLegend() {
    const key = (style, ...text) => html("span", {}, html("i", { style }), text);
    const left = this.marks.map((mark) => mark.finding.active && mark.finding.left).find(Boolean);
    const dashes = "background: repeating-linear-gradient(90deg, var(--bad) 0 5px, transparent 0 9px)";
    this.values = this.names.map(() => html("b"));
    this.when = html("span", { class: "when" });
    const values = this.names.map((name, at) =>
      key(`background: var(--series-${at % 4})`, `${viewOf(name)} `, this.values[at]),
    );
    const notes = [
      this.forecast && key(dashes, left ? `forecast: ${left}` : "forecast at this rate"),
      this.peers.length > 0 && key("background: var(--peer)", `others (${viewOf(this.traced)})`),
      this.phaseNames.length > 0 &&
        key("background: var(--series-2); opacity: .25; height: 10px; vertical-align: -1px", this.phaseNames.join(", ")),
    ];
    return [
      html("div", { class: "legend", "aria-live": "polite" }, html("h3", {}, this.domain), values, this.when),
      html("div", { class: "legend soft" }, notes),
    ];
  }

  draw() {
    this.cursor = this.upright(this.first, "cursor");
    const attributes = {
      width: this.width,
      height: this.height,
      tabindex: 0,
      role: "img",
      "aria-label": `${this.domain} memory of ${this.summary.name}. Arrow keys read the values.`,
      onpointermove: (event) => this.followPointer(event),
      onpointerleave: () => this.point(Infinity),
      onkeydown: (event) => this.followKey(event),
    };
    const plot = svg(
      "svg",
      attributes,
      this.drawAxes(),
      this.drawPhases(),
      this.peers.map((line) => this.path(line.filter(([x]) => x <= this.last), { class: "peer" })),
      this.names.map((name, at) => this.drawSeries(name, at)),
      this.forecast && this.path(this.forecast, { class: "forecast" }),
      this.drawLimit(),
      this.peak && this.drawPeak(),
      this.marks.map((mark, at) => this.drawMark(mark, at)),
      this.cursor,
    );
    const [values, notes] = this.drawLegend();
    this.point(Infinity);
    return [values, plot, notes];
  }
}

// A flat line lies at half height.
function sparkline({ chart, main, peak }) {
  const points = main ? pointsOf(chart.seconds, chart.series[main][1]) : [];
  if (points.length < 2) return "";
  const [first, span] = [points[0][0], points.at(-1)[0] - points[0][0] || 1];
  const top = Math.max(peak, 2 * Math.min(...points.map(([, bytes]) => bytes)));
  const steps = points.map(([x, bytes]) => [((x - first) / span) * 110, 19 - (bytes / top) * 18]);
  const line = svg("path", { d: `M${steps.join("L")}`, style: "stroke: var(--series-0)", "stroke-width": 1.5 });
  return svg("svg", { width: 110, height: 20, "aria-hidden": "true" }, line);
}
