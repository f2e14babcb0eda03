// Events, lessons, sensors and the model: rows that may each have a button.

import { rollBack, undo } from "./changes.js";
import { byId, colourAt, duration, setColour, setText, showList } from "./dom.js";
import { correct, spanOf } from "./teach.js";

const MORE_ROWS = 25;
const shown = { events: 4, lessons: 4 };

export function showLists({ status, live, lessons }) {
  const colourOf = (label) => colourAt(status.classes.indexOf(label));
  showNewest("events", live.events, (event) => eventRow(event, live, colourOf(event.label)));
  showNewest("lessons", lessons, (lesson) => lessonRow(lesson, colourOf(lesson.label)));
  showRows("sensors", status.sensors.map(sensorRow));
  showRows("model", status.model ? [modelRow(status)] : []);
}

function eventRow(event, live, colour) {
  const length = duration(Math.max(0, (event.end ?? live.time) - event.start));
  const when = event.end === null ? "now" : `${duration(Math.max(1, Math.round(live.time - event.end)))} ago`;
  const span = spanOf(event, live);
  return {
    key: `${event.start} ${event.label}`,
    title: event.label,
    colour,
    detail: `${when}, for ${length}`,
    action: span && { name: "Relabel", run: () => correct(event.label, span) },
  };
}

function lessonRow(lesson, colour) {
  const when = new Date(lesson.created).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  return {
    key: lesson.id,
    title: lesson.label,
    colour,
    detail: `${duration(lesson.seconds)} · ${when}`,
    problem: lesson.unusable && `Kept, but this model cannot use it: ${lesson.unusable}`,
    action: { name: "Undo", run: () => undo(lesson) },
  };
}

function sensorRow(sensor) {
  const isStreaming = sensor.state === "streaming";
  const problem = [sensor.problem, ...Object.values(sensor.faults)].filter(Boolean).join(" ");
  const facts = [
    sensor.state,
    isStreaming && sensor.rate_hz && `${+sensor.rate_hz.toPrecision(3)} Hz`,
    sensor.lost && `${sensor.lost} lost`,
    sensor.gaps && `${sensor.gaps} ${sensor.gaps === 1 ? "gap" : "gaps"}`,
    sensor.port,
  ];
  const colour = isStreaming ? (problem ? "warn" : "good") : "bad";
  return { key: sensor.name, title: sensor.name, colour, detail: facts.filter(Boolean).join(" · "), problem };
}

function modelRow(status) {
  return {
    key: "model",
    title: status.model,
    colour: "good",
    detail: `${status.method} · ${duration(status.window_s)} windows`,
    problem: status.rolled_back,
    action: status.previous.length > 0 && { name: "Roll back", run: () => rollBack(status.previous[0]) },
  };
}

function showNewest(id, items, rowOf) {
  const more = byId(`more-${id}`);
  showRows(id, items.slice(-shown[id]).reverse().map(rowOf));
  more.hidden = items.length <= shown[id];
  more.onclick = () => (shown[id] += MORE_ROWS);
}

function showRows(id, rows) {
  showList(byId(id), rows, { template: () => "row", key: (row) => row.key, update: showRow });
}

function showRow(element, row) {
  const [title, detail, problem] = element.querySelector("div").children;
  const button = element.querySelector("button");
  setColour(element, row.colour);
  setText(title, row.title);
  setText(detail, row.detail);
  setText(problem, row.problem || "");
  button.hidden = !row.action;
  if (!row.action) return;
  setText(button, row.action.name);
  button.setAttribute("aria-label", `${row.action.name} ${row.title}`);
  button.onclick = row.action.run;
}
