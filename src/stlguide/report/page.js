"use strict";
const PLAYING_TIME = 6000; // milliseconds for the view
const PLOT = { left: 58, right: 6, top: 3, bottom: 18, ribbon: 5 }; // pixels
const [MUTED, GRID, FRAME, LINE] = ["#66727f", "#edf0f3", "#cfd6dd", "#2563eb"];
const [GOOD, FUNNEL] = ["#12875a", "#8b47d6"];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The series of packing.py. At a sample that others follow unseen, `low` and `high` span those. */
async function unpack(data) {
  const text = atob(data.bytes);
  const zipped = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) zipped[i] = text.charCodeAt(i);
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let start = 0;
  const arrays = data.series.map(({ length, decimals }) => {
    const numbers = new Float64Array(length);
    const own = new Uint8Array(numbers.buffer);
    for (let byte = 0; byte < 8; byte++) {
      for (let i = 0; i < length; i++) own[8 * i + byte] = bytes[start++];
    }
    const scale = 10 ** decimals;
    for (let i = 0, sum = 0; decimals !== null && i < length; i++) numbers[i] = (sum += numbers[i]) / scale;
    return numbers;
  });
  const samples = arrays[data.samples];
  const gaps = [...samples.keys()].filter((i) => samples[i + 1] - samples[i] > 1);
  return arrays.map((numbers) => {
    const values = numbers.subarray(0, samples.length);
    const side = (which) => {
      if (numbers.length === values.length) return values;
      const filled = values.slice();
      gaps.forEach((i, gap) => (filled[i] = numbers[values.length + which * gaps.length + gap]));
      return filled;
    };
    return { values, low: side(0), high: side(1) };
  });
}

function rounded(value, digits) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "unknown" : value > 0 ? "inf" : "-inf";
  const whole = Math.abs(value) >= 10 ** digits - 1 && Math.abs(value) < 1e15;
  return whole ? value.toFixed(0) : String(Number(value.toPrecision(digits)));
}

function exactly(value, digits) {
  const single = Math.abs(value) < 1e7 && Math.fround(value) === value;
  const own = single && [6, 7, 8, 9].find((few) => Math.fround(value.toPrecision(few)) === value);
  return rounded(value, Math.min(own || digits, digits));
}

function ticks(low, high, most) {
  const rough = (high - low) / Math.max(most, 2);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const within = (step) => {
    const first = Math.ceil(low / step);
    const count = clamp(Math.floor(high / step) - first + 1, 0, 50) || 0;
    return Array.from({ length: count }, (_, i) => (first + i) * step);
  };
  const steps = [10, 5, 2, 1, 0.5].map((factor) => factor * unit).filter((step) => step < 2 * rough);
  return steps.map(within).find((values) => values.length > 1) ?? [];
}

/** The index of the nearest of some rising numbers. */
function nearest(numbers, wanted) {
  let [low, high] = [0, numbers.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (numbers[middle] < wanted) low = middle;
    else high = middle;
  }
  return wanted - numbers[low] <= numbers[high] - wanted ? low : high;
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
    const found = nearest(this.report.times, start + ((x - PLOT.left) / this.width) * (end - start));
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
      label(rounded(time, 12), Math.min(this.x(time), PLOT.left + width - 10), bottom + 13, "center");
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
      this.report.runs(test, from, to, (time) => this.x(time), (a, b) => rule(colour, a, top, b - a, tall));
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
    return [ends.some(Number.isFinite) && !this.words.length ? `${truth}, ${amount}` : truth, truth];
  }

  point(i) {
    [this.output.textContent, this.output.className] = this.reading(i);
    this.cursor.style.left = `${this.x(this.report.times[i])}px`;
  }
}

/** A map of maps.py, whose bodies follow the cursor, and whose paths stand out in the view. */
class View {
  constructor(report, node) {
    const { tracks, box, size } = JSON.parse(node.dataset.map);
    const all = (selector) => [...node.querySelectorAll(selector)];
    const framed = (selector) => all(selector).map((each) => [each, JSON.parse(each.dataset.frames)]);
    Object.assign(this, { report, node, bodies: all(".body"), paths: all(".in-view") });
    [this.shapes, this.labels] = [framed(".moving"), framed(".following")];
    this.place = (body, i) => {
      const [x, y] = tracks[body].map((series, axis) => {
        const [low, high] = box[axis];
        return (report.series[series].values[i] - low) / (high - low);
      });
      return Number.isFinite(x + y) ? [x * size[0], (1 - y) * size[1]] : null;
    };
  }

  /** Only samples that follow one another are joined, so no step is made up. */
  draw() {
    const { from, to, samples, zoomed } = this.report;
    const whole = zoomed && samples[to] - samples[from] === to - from && to - from < 20000;
    this.node.classList.toggle("zoomed", whole);
    this.paths.forEach((path, body) => {
      let [data, before] = ["", null];
      for (let i = from; whole && i <= to; i++) {
        const place = this.place(body, i);
        if (place) data += `${before ? "L" : "M"}${place.map((at) => at.toFixed(1))}`;
        before = place;
      }
      path.setAttribute("d", data);
    });
  }

  point(i, frame) {
    const move = (node, [across, up], [x, y]) => {
      node.setAttribute(across, x);
      node.setAttribute(up, y);
    };
    this.bodies.forEach((node, body) => move(node, ["cx", "cy"], this.place(body, i) ?? [-99, -99]));
    for (const [node, outlines] of this.shapes) node.setAttribute("d", outlines[frame]);
    for (const [node, places] of this.labels) move(node, ["x", "y"], [places[frame][0], places[frame][1] + 4]);
  }
}

/** One result: its view `from` and `to`, and its cursor `at`, count the samples in the pack. */
class Report {
  constructor(article, data, series) {
    const find = (this.find = (selector) => article.querySelector(selector));
    const all = (selector) => [...article.querySelectorAll(selector)];
    Object.assign(this, { data, series, slider: find("nav input") });
    [this.times, this.samples] = [series[data.times].values, series[data.samples].values];
    this.last = this.times.length - 1;
    article.classList.add("live");
    this.charts = all("[data-chart]").map((figure) => new Chart(this, figure));
    this.views = all("[data-map]").map((node) => new View(this, node));
    this.jumps = all("[data-jump]");

    const actions = {
      play: () => (this.playing ? this.pause() : this.play()),
      decisive: () => this.jump(data.deciding),
      previous: () => this.choose(Math.max(this.chosen ?? 0, 0) - 1),
      next: () => this.choose((this.chosen ?? -1) + 1),
      closer: () => this.zoom(1 / 3),
      farther: () => this.zoom(3),
      whole: () => this.show(0, this.last),
    };
    for (const button of all("nav button")) button.onclick = actions[button.className];
    this.jumps.forEach((button, place) => {
      button.onclick = () => {
        this.choose(place);
        find("main").scrollIntoView();
      };
    });
    this.slider.max = this.times[this.last];
    this.slider.oninput = () => this.follow(nearest(this.times, Number(this.slider.value)));
    this.slider.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.follow(clamp(this.at + step, 0, this.last));
    };
    this.at = data.deciding[2];
    this.show(0, this.last);
    let drawn = article.clientWidth;
    new ResizeObserver(() => {
      if (article.clientWidth && drawn !== article.clientWidth) this.show(this.from, this.to);
      drawn = article.clientWidth;
    }).observe(article);
  }

  choose(place) {
    this.chosen = (place + this.jumps.length) % this.jumps.length;
    this.jumps.forEach((each, i) => each.closest("tr").classList.toggle("chosen", i === this.chosen));
    this.jump(JSON.parse(this.jumps[this.chosen].dataset.jump));
  }

  jump([from, to, at]) {
    this.pause();
    this.at = at;
    this.show(from, to);
  }

  /** About the cursor, and by at least a sample. */
  zoom(factor) {
    const { times, at } = this;
    const [from, to] = this.span.map((end) => nearest(times, times[at] + factor * (end - times[at])));
    if (factor < 1) this.show(Math.max(from, this.from), Math.min(to, this.to));
    else this.show(Math.min(from, this.from - 1), Math.max(to, this.to + 1));
  }

  /** Moves the cursor, and the view if the cursor leaves it. */
  follow(at) {
    this.pause();
    const shift = at - clamp(at, this.from, this.to);
    this.at = at;
    if (shift) this.show(this.from + shift, this.to + shift);
    else this.point(at);
  }

  /** Calls `band` with the ends in pixels of each run that passes `test`, none too thin to see. */
  runs(test, from, to, x, band) {
    let [left, right] = [NaN, NaN];
    for (let i = from; i <= to; i++) {
      if (!test(i)) continue;
      const start = x(this.times[i]);
      if (!(start <= right)) {
        if (right > left) band(left, right);
        left = start;
      }
      right = Math.max(x(this.times[Math.min(i + 1, this.last)]), left + 2);
    }
    if (right > left) band(left, right);
  }

  show(from, to) {
    const spare = Math.max(0, Math.ceil((4 - (to - from)) / 2));
    [this.from, this.to] = [from, to] = [from - spare, to + spare].map((i) => clamp(i, 0, this.last));
    this.zoomed = to - from < this.last;
    const pad = 0.015 * (this.times[to] - this.times[from]) || 1;
    this.span = [this.times[from] - pad, this.times[to] + pad];
    for (const each of [...this.charts, ...this.views]) each.draw();

    const canvas = this.find("nav canvas");
    const [pen, faulty] = [penOf(canvas), this.series[this.data.faulty]];
    const x = (time) => (time / (this.times[this.last] || 1)) * (canvas.clientWidth - 2);
    const band = (colour, top) => (left, right) =>
      Object.assign(pen, { fillStyle: colour }).fillRect(left, top, right - left, 30 - 2 * top);
    this.runs(() => true, from, to, x, band(this.zoomed ? "#2563eb60" : "#2563eb18", 0));
    if (faulty) this.runs((i) => faulty.high[i], 0, this.last, x, band(this.data.colour, 7));

    const [rows, steps] = [this.series[this.data.rows].values, this.samples[to] - this.samples[from]];
    let count = steps + 1;
    for (let i = from; i <= to; i++) count -= rows[i] < 0; // a hole has no samples
    const share = to - from < steps ? "the range of" : "all";
    this.find(".view").textContent = `${share} ${count.toLocaleString("en")} samples in view`;
    this.point(clamp(this.at, from, to));
  }

  /** As `place_at` in tables.py. */
  place(i) {
    const row = this.series[this.data.rows].values[i];
    const { stamps, sheets } = this.data;
    const own = stamps ? [row < 0 ? "" : this.stamp(i)] : [];
    const named = sheets?.around[this.series[sheets.series].values[i]].join(row) ?? String(row);
    return [row < 0 ? "hole" : named, ...own, rounded(this.times[i], 12)];
  }

  /** As `Trace.stamp`. Dates and times of day come in nanoseconds. */
  stamp(i) {
    const { series, kind, origin } = this.data.stamps;
    const value = this.series[series].values[i];
    if (kind === "f") return value < 1e7 ? exactly(value, 15) : String(value);
    const whole = BigInt(origin) + BigInt(value);
    if (kind !== "M" && kind !== "m") return String(whole);
    const nanoseconds = ((whole % 1000000000n) + 1000000000n) % 1000000000n;
    const seconds = Number((whole - nanoseconds) / 1000000000n);
    const date = new Date(1000 * seconds).toISOString().slice(0, 19);
    const clock = String(Math.floor(seconds / 3600)).padStart(2, "0") + date.slice(13);
    const fraction = `.${String(nanoseconds).padStart(9, "0")}`.replace(/\.?0*$/, "");
    return (kind === "M" ? date : clock) + fraction;
  }

  point(at) {
    const { data, series, times } = this;
    this.at = at;
    this.slider.value = times[at];
    const [row, ...clocks] = this.place(at);
    const named = clocks.map((words, i) => words && `${data.places[i + 1]} = ${words}`);
    const where = /^\d+$/.test(row) ? `${data.places[0]} ${row}` : row;
    this.find(".now").textContent = [where, ...named].filter(Boolean).join(", ");
    const frame = nearest(data.frames, times[at]);
    for (const each of [...this.charts, ...this.views]) each.point(at, frame);
    if (this.views.some((view) => view.shapes.length)) {
      const words = `Moving shapes are drawn at t = ${rounded(data.frames[frame], 12)}.`;
      this.find(".frame").textContent = data.frames[frame] === times[at] ? "" : words;
    }
    const lines = [...this.find(".rows tbody").rows];
    const first = clamp(at - (lines.length >> 1), 0, times.length - lines.length);
    lines.forEach((line, place) => {
      const i = first + place;
      const values = data.columns.map(({ values, words, digits }) => {
        const value = series[values].values[i];
        return words[value] ?? exactly(value, digits);
      });
      line.replaceChildren(...[...this.place(i), ...values].map((words) => element("td", "", words)));
      line.className = `${i === at ? "at" : ""} ${series[data.faulty]?.values[i] ? "faulty" : ""}`;
    });
  }

  play() {
    const [start, end] = [this.times[this.from], this.times[this.to]];
    const first = this.at === this.to ? start : this.times[this.at];
    const began = performance.now();
    this.find(".play").textContent = "Pause";
    this.playing = setInterval(() => {
      const time = first + ((performance.now() - began) / PLAYING_TIME) * (end - start);
      this.point(time < end ? clamp(nearest(this.times, time), this.from, this.to) : this.to);
      if (time >= end) this.pause();
    }, 25);
  }

  pause() {
    clearInterval(this.playing);
    this.playing = null;
    this.find(".play").textContent = "Play";
  }
}

for (const article of document.querySelectorAll("article")) {
  const open = async () => {
    const data = JSON.parse(article.querySelector("script").textContent);
    new Report(article, data, await unpack(data));
  };
  const folded = article.closest("details:not([open])");
  if (folded) folded.addEventListener("toggle", open, { once: true });
  else open();
}
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.onclick = () => void (document.querySelector(link.hash).open = true);
}
