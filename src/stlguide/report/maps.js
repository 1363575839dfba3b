/** A map of maps.py, whose bodies follow the cursor, and whose paths stand out in the view. */
class View {
  constructor(report, node) {
    const { tracks, box, size } = JSON.parse(node.dataset.map);
    const all = (selector) => [...node.querySelectorAll(selector)];
    const framed = (selector) =>
      all(selector).map((each) => [each, JSON.parse(each.dataset.frames)]);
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
    this.bodies.forEach((node, body) =>
      move(node, ["cx", "cy"], this.place(body, i) ?? [-99, -99]),
    );
    for (const [node, outlines] of this.shapes) node.setAttribute("d", outlines[frame]);
    for (const [node, places] of this.labels)
      move(node, ["x", "y"], [places[frame][0], places[frame][1] + 4]);
  }
}
