// Charts over time, on a canvas.
const PLOT = { left: 58, right: 6, top: 3, bottom: 18, ribbon: 5 }; // pixels
const [MUTED, GRID, FRAME, LINE] = ["#66727f", "#edf0f3", "#cfd6dd", "#2563eb"];
const [GOOD, FUNNEL] = ["#12875a", "#8b47d6"];

function ticks(low, high, most) {
  const rough = (high - low) / Math.max(most, 2);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const within = (step) => {
    const first = Math.ceil(low / step);
    const count = clamp(Math.floor(high / step) - first + 1, 0, 50) || 0;
    return Array.from({ length: count }, (_, i) => (first + i) * step);
  };
  const steps = [10, 5, 2, 1, 0.5]
    .map((factor) => factor * unit)
    .filter((step) => step < 2 * rough);
  return steps.map(within).find((values) => values.length > 1) ?? [];
}

function element(name, className = "", textContent = "") {
  return Object.assign(document.createElement(name), { className, textContent });
}

/** A cleared canvas as sharp as the screen, to draw on in the page's pixels. */
function penOf(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: "11px sans-serif", lineJoin: "round" });
}

/** One chart of charts.py. It draws the samples `report.from` to `report.to`. */
class Chart {
  constructor(report, figure) {
    const spec = JSON.parse(figure.dataset.chart);
    Object.assign(this, spec, { report, output: figure.querySelector("output") });
    for (const name of ["values", "faulty", "truth", "upper", "funnel"]) {
      this[name] = report.series[spec[name]];
    }
    this.canvas = element("canvas");
    [this.cursor, this.selection] = [element("div", "cursor"), element("div", "selection")];
    figure.lastChild.replaceChildren(this.canvas, this.cursor, this.selection);
    this.listen();
  }

  x(time) {
    const { span } = this.report;
    return PLOT.left + ((time - span[0]) / (span[1] - span[0])) * this.width;
  }

  sampleAt(x) {
    const [start, end] = this.report.span;
    const found = nearest(
      this.report.times,
      start + ((x - PLOT.left) / this.width) * (end - start),
    );
    return clamp(found, this.report.from, this.report.to);
  }

  listen() {
    const { canvas, report, selection } = this;
    let pressed = null;
    const release = () => ([pressed, selection.style.width] = [null, 0]);
    canvas.onpointermove = ({ offsetX }) => {
      if (!report.playing) report.point(this.sampleAt(offsetX));
      if (pressed === null) return;
      selection.style.left = `${Math.min(pressed, offsetX)}px`;
      selection.style.width = `${Math.abs(offsetX - pressed)}px`;
    };
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      report.pause();
      report.point(this.sampleAt((pressed = event.offsetX)));
    };
    canvas.onpointerup = ({ offsetX }) => {
      if (pressed !== null && Math.abs(offsetX - pressed) > 5) {
        report.show(...[pressed, offsetX].map((x) => this.sampleAt(x)).sort((a, b) => a - b));
      }
      release();
    };
    canvas.onpointercancel = release;
    canvas.ondblclick = () => report.show(0, report.last);
    const pinch = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      report.zoom(event.deltaY > 0 ? 1.3 : 1 / 1.3);
    };
    canvas.addEventListener("wheel", pinch, { passive: false });
  }

  /** Of the values in view. A threshold far from them would flatten them, and is left out. */
  range() {
    if (this.words.length) return [-0.5, this.words.length - 0.5];
    let [low, high] = [Infinity, -Infinity];
    const take = (value) => {
      if (Math.abs(value) > 1e300) return;
      if (value < low) low = value;
      if (value > high) high = value;
    };
    for (const side of [this.values.low, this.values.high, this.upper?.high, this.funnel?.high]) {
      side?.subarray(this.report.from, this.report.to + 1).forEach(take);
    }
    const [middle, reach] = [(low + high) / 2, 4 * (high - low) || Infinity];
    const near = (level) => !this.report.zoomed || !(Math.abs(level - middle) > reach);
    [...this.levels, ...(this.truth ? [0] : [])].filter(near).forEach(take);
    if (low > high) return [-1, 1];
    const flat = high - low <= 1e-13 * Math.abs(high) + 1e-300;
    const pad = flat ? 0.1 * Math.abs(high) || 1 : 0.16 * (high - low);
    return [low - pad, high + pad];
  }

  draw() {
    const pen = (this.pen = penOf(this.canvas));
    const width = (this.width = this.canvas.clientWidth - PLOT.left - PLOT.right);
    const bottom = this.canvas.clientHeight - PLOT.bottom;
    const [low, high] = this.range();
    const height = bottom - PLOT.top;
    const y = (value) => PLOT.top + ((high - value) / (high - low)) * height;
    this.y = (value) => clamp(y(value), PLOT.top + 3, bottom - PLOT.ribbon - 3);

    const label = (words, across, up, textAlign, room) => {
      Object.assign(pen, { fillStyle: MUTED, textAlign }).fillText(words, across, up, room);
    };
    const rule = (colour, ...box) => Object.assign(pen, { fillStyle: colour }).fillRect(...box);
    const letters = rounded(this.report.times[this.report.to], 12).length;
    for (const time of ticks(...this.report.span, width / (60 + 7 * letters))) {
      rule(GRID, this.x(time), PLOT.top, 1, height);
      label(
        rounded(time, 12),
        Math.min(this.x(time), PLOT.left + width - 10),
        bottom + 13,
        "center",
      );
    }
    const named = [...this.words.keys()].filter((i) => i % Math.ceil(this.words.length / 6) === 0);
    for (const value of named.length ? named : ticks(low, high, 3.5)) {
      rule(GRID, PLOT.left, y(value), width, 1);
      const words = this.words[value]?.slice(0, 12) ?? rounded(value, 12);
      label(words, PLOT.left - 5, y(value) + 4, "right", PLOT.left - 6);
    }
    Object.assign(pen, { strokeStyle: FRAME }).strokeRect(PLOT.left, PLOT.top, width, height);
    pen.rect(PLOT.left, PLOT.top, width, height);
    pen.clip();

    const bands = (test, colour, top, tall = PLOT.ribbon) => {
      const { from, to } = this.report;
      this.report.runs(
        test,
        from,
        to,
        (time) => this.x(time),
        (a, b) => rule(colour, a, top, b - a, tall),
      );
    };
    if (this.faulty) {
      bands((i) => this.faulty.high[i], `${this.report.data.colour}29`, PLOT.top, height);
      bands((i) => this.faulty.high[i], this.report.data.colour, PLOT.top);
    }
    if (this.truth) {
      bands((i) => this.truth.low[i] > 0, GOOD, bottom - PLOT.ribbon);
      bands((i) => this.truth.low[i] < 0, this.report.data.falsehood, bottom - PLOT.ribbon);
      if (!this.words.length) rule(`${MUTED}80`, PLOT.left, y(0), width, 1);
    }
    for (const level of this.levels) {
      for (let x = 0; x < width; x += 9) rule(MUTED, PLOT.left + x, y(level), 5, 1);
    }
    for (let i = this.report.from; this.funnel && i <= this.report.to; i++) {
      const [floor, next] = [i, i + 1].map((at) => this.funnel.high[at]);
      if (floor === -Infinity) continue;
      const left = Math.round(this.x(this.report.times[i]));
      const across = next > -Infinity ? Math.round(this.x(this.report.times[i + 1])) - left : 1.5;
      rule(next > -Infinity ? `${FUNNEL}26` : FUNNEL, left, y(floor), across, bottom - y(floor));
      rule(FUNNEL, left, y(floor), across, 1.2);
    }
    if (this.upper) this.curve(this.upper, MUTED, [2, 3]);
    this.curve(this.values, LINE, []);
  }

  /** A line through the first, least, greatest and last value in each column of pixels. */
  curve({ values, low, high }, colour, dashes) {
    const { pen, y } = this;
    const { times, samples, from, to } = this.report;
    const [worst, best] = [this.values.values, (this.upper ?? this.values).values];
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1.4 }).setLineDash(dashes);
    pen.beginPath();
    let column = null;
    let lifted = true;
    const flush = () => {
      if (!column) return;
      const { x, first, least, most, last } = column;
      pen[lifted ? "moveTo" : "lineTo"](x, y(first));
      const rest = last < first ? [most, least, last] : [least, most, last];
      for (const value of least < most ? rest : []) pen.lineTo(x, y(value));
      [column, lifted] = [null, false];
    };
    for (let i = from; i <= to; i++) {
      const x = this.x(times[i]);
      const next = this.x(times[Math.min(i + 1, to)]);
      const value = values[i];
      const unseen = next - x > 2 && samples[i + 1] - samples[i] > 1;
      // Where the two bounds agree there is one line, and an infinite one runs along the edge.
      const missing = worst[i] === best[i] ? values !== worst : !Number.isFinite(value);
      if (column && x - column.x >= 0.5) flush();
      if (!missing) {
        column ??= { x, first: value, least: low[i], most: high[i] };
        if (low[i] < column.least) column.least = low[i];
        if (high[i] > column.most) column.most = high[i];
        column.last = value;
        if (unseen) {
          column.least = column.most = value;
          pen.fillStyle = `${colour}60`;
          pen.fillRect(x, y(high[i]) - 0.7, next - x, y(low[i]) - y(high[i]) + 1.4);
        } else if (this.held && next - x >= 1) {
          flush();
          pen.lineTo(next, y(value));
        }
        if (this.width > 6 * (to - from) && !dashes.length) {
          Object.assign(pen, { fillStyle: colour }).fillRect(x - 2, y(value) - 2, 4, 4);
        }
      }
      if (missing || unseen) {
        flush();
        lifted = true;
      }
    }
    flush();
    pen.stroke();
  }

  /** As `_reading` in page.py. */
  reading(i) {
    const value = this.values.values[i];
    if (!this.truth) return [this.words[value] ?? exactly(value, this.digits), ""];
    const truth = ["false", "unknown", "true"][this.truth.values[i] + 1];
    const ends = [value, this.upper ? this.upper.values[i] : value];
    const amount = [...new Set(ends.map((end) => rounded(end, this.digits)))].join(" to ");
    return [
      ends.some(Number.isFinite) && !this.words.length ? `${truth}, ${amount}` : truth,
      truth,
    ];
  }

  point(i) {
    [this.output.textContent, this.output.className] = this.reading(i);
    this.cursor.style.left = `${this.x(this.report.times[i])}px`;
  }
}
