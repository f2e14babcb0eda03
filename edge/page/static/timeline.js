// A period of the history: fetching it, and drawing its timeline and its trends.

import { read } from "./api.js";
import { colourOf } from "./device.js";
import { drawAxis, LEFT_PX, penOf } from "./traces.js";

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const STEPS = [MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, DAY, 3 * DAY, 10 * DAY, 30 * DAY];
const MOST_STEPS = 170;
const SHORTEST_S = 10 * MINUTE;
const TRENDS = [
  { key: "velocity", name: "Vibration", channel: "typical mm/s", floor: 0 },
  { key: "usual_anomaly", name: "Distance from normal", channel: "typical; 1 is the limit", floor: 0, limit: 1 },
  { key: "max_temperature", name: "Temperature", channel: "highest" },
  { key: "rms", name: "Acceleration", channel: "RMS of the roughest minute", floor: 0 },
];

// A period is `seconds` up to `end` or now. With no `seconds`, it is all that there is, up to `longest`.
export async function readPeriod({ seconds, end, longest = Infinity }, more) {
  const now = Date.now() / 1000;
  const get = (query) => read(`history?${new URLSearchParams({ now, ...query })}`, { isSlow: true });
  if (!seconds) {
    const { first } = await get({ limit: 1 });
    seconds = Math.min(longest, Math.max(SHORTEST_S, first ? now - Date.parse(first) / 1000 : 0));
  }
  const stepS = STEPS.find((step) => seconds / step <= MOST_STEPS) ?? STEPS.at(-1);
  const zoneS = -60 * new Date().getTimezoneOffset(); // so that a day's step starts at the viewer's midnight
  const until = Math.ceil(((end ?? now) + zoneS) / stepS) * stepS - zoneS;
  const since = until - Math.ceil(seconds / stepS + 1) * stepS;
  return { since, until, stepS, ...(await get({ since, until, step_s: stepS, ...more })) };
}

// At round times of the viewer's own clock, in seconds from the period's start.
function marksOf({ since, until }) {
  const seconds = until - since;
  const date = new Date(1000 * since);
  const minutes = [2, 5, 15, 30, 60, 180, 360, 720].find((each) => seconds / (60 * each) <= 5);
  const days = [1, 2, 7, 14].find((each) => seconds / (DAY * each) <= 8);
  date.setHours(0, 0, 0, 0);
  if (!days) date.setDate(1);
  const marks = [];
  while (date < 1000 * until) {
    const isMidnight = !date.getHours() && !date.getMinutes();
    const format = !days ? { month: "short" } : isMidnight ? { month: "short", day: "numeric" } : { hour: "numeric", minute: "2-digit" };
    if (date >= 1000 * since) marks.push({ time: date / 1000 - since, text: date.toLocaleString([], format) });
    if (minutes) date.setTime(+date + 60000 * minutes);
    else if (days) date.setDate(date.getDate() + days);
    else date.setMonth(date.getMonth() + 1);
  }
  return marks;
}

// Each step's seconds by what was seen in it.
export function partsOf(step) {
  const classes = Object.entries(step.classes).map(([name, seconds]) => ({ name, seconds, colour: colourOf(name) }));
  classes.sort((a, b) => a.name.localeCompare(b.name));
  const others = [
    { name: "Unknown", seconds: step.unknown_s, colour: "unknown" },
    { name: "Sensor fault", seconds: step.fault_s, colour: "ink" },
  ];
  return [...classes, ...others].filter((part) => part.seconds > 0);
}

export function timeAt(event, { since, until }) {
  const share = Math.max(0, (event.offsetX - LEFT_PX) / (event.target.clientWidth - LEFT_PX));
  return since + share * (until - since);
}

export function drawTimeline(canvas, period) {
  const { pen, colour, width, height } = penOf(canvas);
  const x = (time) => LEFT_PX + (time / (period.until - period.since)) * (width - LEFT_PX);
  const [top, bottom, marks] = [34, height - 18, marksOf(period)];
  pen.fillStyle = colour("muted");
  for (const [text, y] of [["alarm", 12], ["outage", 27], ["classes", (top + bottom) / 2 + 4]]) pen.fillText(text, 0, y);
  for (const { time } of marks) pen.fillRect(x(time), bottom, 1, 4);
  drawAxis(pen, marks, x, height - 3);
  pen.fillStyle = colour("ground");
  for (const [y, tall] of [[2, 12], [17, 12], [top, bottom - top]]) pen.fillRect(LEFT_PX, y, width, tall);
  for (const step of period.trend) {
    const [left, right] = [step.step, step.step + 1].map((number) => Math.round(x(number * period.stepS)));
    const fill = (name, y, tall) => {
      pen.fillStyle = colour(name);
      pen.fillRect(left, y, Math.max(2, right - left), tall);
    };
    const parts = partsOf(step);
    const total = parts.reduce((sum, part) => sum + part.seconds, 0);
    parts.reduce((y, part) => {
      const tall = ((bottom - top) * part.seconds) / total;
      fill(part.colour, y - tall, tall);
      return y - tall;
    }, bottom);
    if (step.alarm) fill(step.danger ? "bad" : "amber", 2, 12);
    if (step.outage) fill("ink", 17, 12);
  }
}

// A step shows its highest minute. A minute's typical value is its median, which a start does not move.
export function trendPlots(period) {
  const { since, until, stepS, trend } = period;
  const times = Array.from({ length: Math.round((until - since) / stepS) }, (_, n) => (n + 0.5) * stepS);
  const steps = new Map(trend.map((step) => [step.step, step]));
  const has = (key) => trend.some((step) => step[key] !== null);
  return TRENDS.filter(({ key }) => has(key) && !(key === "rms" && has("velocity"))).map(({ key, channel, ...plot }) => ({
    ...plot,
    id: `${since} ${until}`,
    times,
    traces: [{ channel, unit: "unspecified", values: times.map((_, n) => steps.get(n)?.[key] ?? null) }],
    seconds: until - since,
    end: until - since,
    axis: marksOf(period),
    longestStep: 1.5 * stepS,
  }));
}
