// Lines over time: a sensor's channels, with a plot for each unit, or a trend.

import { colourAt, setColour, setText, showList, unitSuffix } from "./dom.js";

const SHRINK = 0.08; // a range grows at once and shrinks slowly, so that the picture holds still
const GAP_STEPS = 5;
export const LEFT_PX = 46;
const ranges = new WeakMap();

export function plotsOf(sensor) {
  return [...new Set(sensor.traces.map((trace) => trace.unit))].map((unit) => ({
    ...sensor,
    unit,
    traces: sensor.traces.filter((trace) => trace.unit === unit),
  }));
}

export function showTraces(section, plot) {
  const [title, legend] = section.querySelector("h2").children;
  const canvas = section.querySelector("canvas");
  setText(title, plot.title ?? plot.name);
  canvas.setAttribute("aria-label", `A chart of ${plot.name}`);
  showList(legend, plot.traces, { template: () => "key", key: (trace) => trace.channel, update: showKey });
  draw(canvas, plot);
}

function showKey(key, trace, index) {
  setColour(key, trace.colour ?? colourAt(index));
  setText(key.lastChild, trace.channel);
}

// A cleared canvas to draw on in CSS pixels, and the page's colours by name.
export function penOf(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  return { pen, width, height, colour: (name) => style.getPropertyValue(`--${name}`) };
}

// A plot may also have an `axis` of times, a `floor` and a `limit`, a chosen `span` and a `cursor`.
function draw(canvas, plot) {
  const { pen, colour, width, height: fullHeight } = penOf(canvas);
  const height = fullHeight - (plot.axis ? 14 : 0);
  const [low, high] = steadyRange(canvas, plot);
  const marks = ticks(low, high).map((value) => ({ value, text: value + unitSuffix(plot.unit) }));
  const left = Math.max(LEFT_PX, ...marks.map((mark) => pen.measureText(mark.text).width + 6));
  const x = (time) => width - (((plot.end ?? plot.times.at(-1)) - time) / plot.seconds) * (width - left);
  const y = (value) => 6 + ((high - value) / (high - low)) * (height - 12);
  for (const mark of marks) {
    pen.fillStyle = colour("line");
    pen.fillRect(left, Math.round(y(mark.value)), width, 1);
    pen.fillStyle = colour("muted");
    pen.fillText(mark.text, left - 6 - pen.measureText(mark.text).width, y(mark.value) + 4);
  }
  drawAxis(pen, plot.axis ?? [], x, fullHeight - 2);
  pen.lineJoin = pen.lineCap = "round";
  pen.lineWidth = plot.axis ? 2 : 1;
  plot.traces.forEach((trace, index) => {
    pen.strokeStyle = colour(trace.colour ?? colourAt(index));
    pen.stroke(pathOf(plot, trace.values, x, y));
  });
  pen.fillStyle = colour("bad");
  if (plot.limit) pen.fillRect(left, y(plot.limit), width, 1);
  pen.fillStyle = colour("ink");
  if (plot.cursor) pen.fillRect(x(plot.cursor), 0, 2, height);
  if (plot.span) fadeOutside(pen, plot.span.map(x), left, colour);
}

// A label that would touch the one before it is left out.
export function drawAxis(pen, marks, x, y) {
  let right = 0;
  for (const { time, text } of marks) {
    const { width } = pen.measureText(text);
    const left = Math.min(x(time) - width / 2, pen.canvas.clientWidth - width);
    if (left < right) continue;
    pen.fillText(text, left, y);
    right = left + width + 8;
  }
}

function fadeOutside(pen, [start, end], left, colour) {
  const { clientWidth: width, clientHeight: height } = pen.canvas;
  pen.fillStyle = colour("accent");
  pen.fillRect(Math.max(start, left), height - 3, end - Math.max(start, left), 3);
  pen.globalAlpha = 0.75;
  pen.fillStyle = colour("card");
  pen.fillRect(left, 0, Math.max(0, start - left), height);
  pen.fillRect(end, 0, width, height);
}

// A missing value or a pause breaks the line.
function pathOf({ times, longestStep = (GAP_STEPS * (times.at(-1) - times[0])) / times.length }, values, x, y) {
  const path = new Path2D();
  let drawnAt = -Infinity;
  values.forEach((value, index) => {
    if (value === null) return;
    if (times[index] - drawnAt > longestStep) path.moveTo(x(times[index]) - 0.5, y(value));
    path.lineTo(x(times[index]), y(value));
    drawnAt = times[index];
  });
  return path;
}

function steadyRange(canvas, plot) {
  const values = plot.traces.flatMap((trace) => trace.values).concat(plot.floor ?? [], plot.limit ?? []).filter((value) => value !== null);
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const margin = (most - least) / 10 || Math.abs(most) / 10 || 1;
  const [low, high] = [plot.floor ?? least - margin, most + margin];
  const [oldLow, oldHigh] = ranges.get(canvas) ?? [low, high];
  const range = [Math.min(low, oldLow + SHRINK * (low - oldLow)), Math.max(high, oldHigh + SHRINK * (high - oldHigh))];
  ranges.set(canvas, range);
  return range;
}

function ticks(low, high) {
  const rough = (high - low) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => +((first + n) * step).toPrecision(8));
}
