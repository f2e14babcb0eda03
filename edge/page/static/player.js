// Replays a clip, and holds the part of it that is chosen.

import { showCharts } from "./charts.js";
import { byId, duration, setText } from "./dom.js";

const [from, to] = [byId("trim-from"), byId("trim-to")];
let clip = null; // with its `sensors`
let cursor; // in seconds of the clip; undefined until it is played or stepped
let playedAt = null;

byId("replay").onclick = () => (playedAt === null ? play() : pause());
byId("step-back").onclick = () => step(-1);
byId("step-on").onclick = () => step(1);
from.oninput = to.oninput = () => {
  cursor = undefined;
  pause();
};

export const trimmed = () => [from.valueAsNumber, to.valueAsNumber].sort((a, b) => a - b);

// A slider cuts its value down to its range, so the range is set first.
export function unload(seconds) {
  [clip, cursor, playedAt] = [null, undefined, null];
  from.max = to.max = seconds;
  [from.value, to.value] = [0, seconds];
  byId("trim").open = false;
  byId("clip-charts").classList.add("stale");
  draw();
}

export function load(fetched) {
  clip = fetched;
  byId("clip-charts").classList.remove("stale");
  byId("player").hidden = !frameTimes();
  if (frameTimes() && !matchMedia("(prefers-reduced-motion: reduce)").matches) play();
  else draw();
}

const frameTimes = () => clip?.sensors.find((sensor) => sensor.frames)?.frame_times;

function play() {
  const [start, end] = trimmed();
  const first = cursor < end ? cursor : start;
  const own = (playedAt = performance.now());
  const advance = () => {
    if (playedAt !== own) return;
    cursor = first + (performance.now() - own) / 1000;
    if (cursor >= end) [cursor, playedAt] = [undefined, null];
    draw();
    requestAnimationFrame(advance);
  };
  advance();
}

function pause() {
  playedAt = null;
  draw();
}

function step(direction) {
  const times = frameTimes();
  const index = times.findLastIndex((time) => time <= shownTime()) + direction;
  cursor = times[Math.min(Math.max(index, 0), times.length - 1)];
  pause();
}

// With no cursor, a camera shows the middle of the chosen part.
const shownTime = () => cursor ?? (trimmed()[0] + trimmed()[1]) / 2;

function draw() {
  const span = trimmed();
  setText(byId("replay"), playedAt === null ? "Play" : "Pause");
  setText(byId("asking"), `What was it, in these ${duration(span[1] - span[0])}?`);
  if (!clip) return;
  const hasTraces = clip.sensors.some((sensor) => !sensor.frames);
  const charts = clip.sensors.flatMap((sensor) => {
    const plot = { ...sensor, id: clip.id, seconds: clip.seconds, end: clip.seconds, span, cursor };
    if (!sensor.frames) return [plot];
    const index = Math.max(0, sensor.frame_times.findLastIndex((each) => each <= shownTime()));
    const picture = { ...plot, pixels: sensor.frames[index] };
    return hasTraces ? [picture] : [plot, picture];
  });
  showCharts(byId("clip-charts"), charts);
}
