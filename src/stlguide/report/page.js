const PLAYING_TIME = 6000; // milliseconds for the view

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
    this.jumps.forEach((each, i) =>
      each.closest("tr").classList.toggle("chosen", i === this.chosen),
    );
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
    const [from, to] = this.span.map((end) =>
      nearest(times, times[at] + factor * (end - times[at])),
    );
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
    [this.from, this.to] = [from, to] = [from - spare, to + spare].map((i) =>
      clamp(i, 0, this.last),
    );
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

    const [rows, steps] = [
      this.series[this.data.rows].values,
      this.samples[to] - this.samples[from],
    ];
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
      line.replaceChildren(
        ...[...this.place(i), ...values].map((words) => element("td", "", words)),
      );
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
