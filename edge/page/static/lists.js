// Events, lessons, classes, sensors and the model.

import { ask, describeLesson, perform, undo } from "./changes.js";
import { colourOf, device, isFault } from "./device.js";
import { byId, dateAndTime, duration } from "./dom.js";
import { showFirstRows, showRows } from "./rows.js";
import { correct, momentOf, spanOf } from "./teach.js";

const undoOf = (reply) => () => undo(reply.id);

export function showLists({ status, live, taught }) {
  const given = [...taught.lessons, ...taught.changes].sort((a, b) => a.created.localeCompare(b.created)).reverse();
  byId("recent").hidden = status.classes.length < 2;
  showFirstRows("events", [...live.events].reverse(), (event) => eventRow(event, live));
  showFirstRows("lessons", given, (each) => ("old" in each ? changeRow(each) : lessonRow(each)));
  showFirstRows("class-list", status.classes, (label) => classRow(label, live));
  showRows("sensors", status.sensors.map(sensorRow));
  showRows("model", status.model ? [modelRow(status)] : []);
}

function eventRow(event, live) {
  const length = duration(Math.max(0, (event.end ?? live.time) - event.start));
  const when = event.end === null ? "now" : `${duration(Math.max(1, Math.round(live.now - event.end)))} ago`;
  const span = spanOf(event, live);
  const taught = live.taught[momentOf(event)];
  const remarks = [event.count && `${event.count} times`, taught && `relabelled, was “${event.label}”`, !span && "too old to relabel"];
  return {
    key: `${event.start} ${event.label}`,
    title: taught ?? event.label,
    colour: colourOf(taught ?? event.label),
    detail: [`${when}, for ${length}`, ...remarks].filter(Boolean).join(" · "),
    actions: { Relabel: span && (() => correct(event, span)) },
  };
}

function lessonRow({ id, label, seconds, created, unusable, members }) {
  const what = members ? "this baseline" : `these ${duration(seconds)} of “${label}”`;
  const relabel = (to, isNew) => perform("teach", { label: to, new: isNew, lesson: id }, describeLesson, undoOf);
  return {
    key: id,
    title: members ? `Baseline: ${label}` : label,
    colour: colourOf(label),
    detail: `${members ? `${members} moments` : duration(seconds)} · ${dateAndTime(created)}`,
    problem: unusable && `Kept, but this model cannot use it: ${unusable}`,
    actions: {
      Change: !members && (() => ask({ title: "What was it really?", text: `You taught ${what}.`, onPick: relabel })),
      Undo: () => ask({ title: `Undo ${members ? "the baseline" : "this lesson"}?`, text: `The device will forget ${what} for good.`, verb: "Undo", onYes: () => undo(id) }),
    },
  };
}

function changeRow({ id, old, new: name, lesson, created }) {
  const detail = `${lesson ? "A lesson was relabelled" : "Renamed"} from “${old}” · ${dateAndTime(created)}`;
  const question = { title: "Undo this change?", text: `“${name}” becomes “${old}” again.`, verb: "Undo", onYes: () => undo(id) };
  return { key: id, title: name, colour: "muted", detail, actions: { Undo: () => ask(question) } };
}

function classRow(label, { watches }) {
  const describe = ({ new: name, merged, made_normal: isNormal }) =>
    `${merged ? `Merged “${label}” into` : `Renamed “${label}” to`} “${name}”.${isNormal ? " It no longer alarms." : ""}`;
  const question = {
    title: `Rename “${label}”`,
    text: "Type a new name, or tap a class to merge it into. No lesson is lost.",
    choices: { offered: device.status.classes.filter((other) => other !== label), newName: "A new name", verb: "Rename" },
    onPick: (name) => perform("rename", { old: label, new: name }, describe, undoOf),
  };
  const detail = isFault(label) ? "A fault: it alarms" : watches ? "It does not alarm" : "";
  return { key: label, title: label, colour: colourOf(label), detail, actions: { Rename: () => ask(question) } };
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
  const facts = [status.model_date && dateAndTime(status.model_date), status.model_name && status.model, `${duration(status.window_s)} windows`];
  return {
    key: "model",
    title: status.model_name ?? (status.method === "starter" ? "A starter model" : status.model),
    colour: "good",
    detail: facts.filter(Boolean).join(" · "),
    problem: status.rolled_back,
    actions: { "Roll back": status.previous.length > 0 && (() => rollBack(status)) },
  };
}

// The device refuses if either model has changed since the question was put.
function rollBack({ model: active, previous: [to], previous_names: [name] }) {
  ask({
    title: "Roll back?",
    text: `The device will go back to ${name ? `${name} (${to})` : `model ${to}`}, and keep its lessons.`,
    verb: "Roll back",
    onYes: () => perform("rollback", { active, to }, (reply) => `Model ${reply.model} is active again.`),
  });
}
