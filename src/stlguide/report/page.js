"use strict";
const PLAYING_TIME = 6000; // milliseconds for the whole run
const byId = (id) => document.getElementById(id);
const all = (selector, read) =>
  [...document.querySelectorAll(selector)].map((node) => [node, read(node.dataset)]);

const slider = byId("time");
const times = JSON.parse(slider.dataset.times);
const last = times.length - 1;
const cursors = all(".cursor", (data) => Number(data.way));
const bodies = all(".body", (data) => JSON.parse(data.track));
const regions = all(".moving", (data) => JSON.parse(data.frames));
const readings = all("[data-values]", (data) => data.values.split(" "));

function show(frame) {
  slider.value = frame;
  byId("now").textContent = `t = ${times[frame]}`;
  const share = last ? times[frame] / times[last] : 0;
  for (const [node, way] of cursors) node.setAttribute("transform", `translate(${share * way})`);
  for (const [node, outlines] of regions) node.setAttribute("d", outlines[frame]);
  for (const [node, track] of bodies) {
    node.setAttribute("cx", track[frame][0]);
    node.setAttribute("cy", track[frame][1]);
  }
  for (const [node, values] of readings) {
    node.textContent = values[frame];
    if (node.classList.contains("margin")) {
      node.classList.toggle("holds", /^[\di]/.test(values[frame]));
      node.classList.toggle("fails", values[frame].startsWith("-"));
    }
  }
}

let timer = null;
function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}
function play() {
  if (Number(slider.value) === last) show(0);
  byId("play").textContent = "Pause";
  const advance = () => (Number(slider.value) < last ? show(Number(slider.value) + 1) : pause());
  timer = setInterval(advance, PLAYING_TIME / times.length);
}
function jump(frame) {
  pause();
  show(Number(frame));
}

byId("play").addEventListener("click", () => (timer === null ? play() : pause()));
byId("decisive").addEventListener("click", (event) => jump(event.target.dataset.frame));
slider.addEventListener("input", () => jump(slider.value));
show(Number(slider.value));
