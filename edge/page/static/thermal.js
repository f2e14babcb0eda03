// A frame in false colour, with its scale.

import { setText, unitSuffix } from "./dom.js";

const RAMP = [[28, 24, 84], [88, 30, 130], [168, 44, 96], [236, 104, 38], [250, 196, 48], [255, 252, 214]];
const MISSING = [128, 128, 128];
const OUTLIER_SHARE = 0.003; // a dead pixel or two must not set the scale
const NARROWEST = { degC: 4, degF: 7, K: 4 }; // or an even scene would be a blaze of noise
const MEDIAN_SHADE = 0.25; // at least, or one hot spot would leave all the rest nearly black
const scales = new WeakMap();

export function showThermal(section, sensor) {
  const [title, legend] = section.querySelector("h2").children;
  const canvas = section.querySelector("canvas");
  const sorted = sortedOf(sensor.pixels);
  const { low, high, gamma } = sensor.frames ? steadyScale(sensor) : scaleOf(sorted, sensor.unit);
  const reading = (value) => value.toFixed(high - low < 2 ? 2 : high - low < 200 ? 1 : 0) + unitSuffix(sensor.unit);
  setText(title, sensor.name);
  setText(legend, sorted.length ? `highest ${reading(sorted.at(-1))}` : "no readings");
  canvas.setAttribute("aria-label", `The picture from ${sensor.name}`);
  paint(canvas, sensor, (pixel) => Math.max(0, (pixel - low) / (high - low)) ** gamma);
  section.querySelector(".scale").style.background = `linear-gradient(0deg, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
  const ticks = section.querySelector(".ticks").children;
  [high, low + (high - low) * 0.5 ** (1 / gamma), low].forEach((value, index) => setText(ticks[index], reading(value)));
}

const sortedOf = (pixels) => Float64Array.from(pixels.filter((pixel) => pixel !== null)).sort();

// One scale for all the frames of a clip, so that warming shows.
function steadyScale({ frames, unit }) {
  if (!scales.has(frames)) scales.set(frames, scaleOf(sortedOf(frames.flat()), unit));
  return scales.get(frames);
}

function scaleOf(sorted, unit) {
  const skipped = Math.floor(OUTLIER_SHARE * sorted.length);
  const low = sorted[skipped] ?? 0;
  const high = Math.max(sorted.at(-1 - skipped) ?? 0, low + (NARROWEST[unit] ?? 1e-6));
  const median = ((sorted[sorted.length >> 1] ?? 0) - low) / (high - low);
  return { low, high, gamma: Math.min(1, Math.max(0.4, Math.log(MEDIAN_SHADE) / Math.log(Math.min(median, 0.5)))) };
}

function paint(canvas, sensor, shareOf) {
  const [rows, columns] = sensor.shape;
  const image = new ImageData(columns, rows);
  sensor.pixels.forEach((pixel, index) => {
    image.data.set([...(pixel === null ? MISSING : shade(shareOf(pixel))), 255], 4 * index);
  });
  [canvas.height, canvas.width] = sensor.shape;
  canvas.style.setProperty("--aspect", columns / rows);
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function shade(share) {
  const place = Math.min(Math.max(share, 0), 1) * (RAMP.length - 1);
  const below = Math.min(Math.floor(place), RAMP.length - 2);
  return RAMP[below].map((level, band) => level + (place - below) * (RAMP[below + 1][band] - level));
}
