// The first screen: how the machine is or what the device sees, then its figures and pictures.

import { showBaseline, showMachine, stateOf } from "./machine.js";
import { showCharts } from "./charts.js";
import { colourOf } from "./device.js";
import { byId, setColour, setText, showList } from "./dom.js";
import { showLists } from "./lists.js";

const LONG_LABEL = 12; // characters that fit beside a bar
let watched = false;

export function showNow(device) {
  const { status, live } = device;
  const isSound = live.latest && !live.latest.faults.length;
  if (watched !== live.watches) byId("raw").open = !(watched = live.watches);
  showScores(live.watches || !isSound ? [] : Object.entries(live.latest.scores));
  showMachine(device);
  showBaseline(status, live);
  showCharts(byId("charts"), byId("raw").open ? live.sensors.map((sensor) => ({ ...sensor, title: `${sensor.name}, last ${sensor.seconds} s` })) : []);
  showLists(device);
}

export function showVerdict({ status, live }) {
  const { label, colour = "muted", confidence = "", remark = "" } = verdict(status, live);
  for (const element of [byId("label"), byId("glance")]) {
    setText(element, label);
    setColour(element, colour);
  }
  setText(byId("confidence"), confidence);
  setText(byId("remark"), remark);
  setText(byId("spoken"), live.watches ? label : live.events.at(-1)?.label ?? ""); // each window would be chatter
  byId("label").classList.toggle("long", label.length > LONG_LABEL);
  document.title = `${live.alarm && !live.watches ? "Alarm · " : ""}${label} · fieldelm`;
}

function verdict(status, live) {
  const { latest, alarm } = live;
  const away = status.sensors.find((sensor) => sensor.state !== "streaming" || sensor.name in live.condition.unwatched);
  const trouble = away && ([away.problem, ...Object.values(away.faults)].find(Boolean) ?? `${away.name} is ${away.state}.`);
  if (!status.classes.length && !status.baseline?.learning) {
    if (!live.sensors.length) return { label: "No sensor", colour: "warn", remark: trouble ?? "Plug one in." };
    return { label: "Ready", remark: "It has learned nothing yet. Let it watch this machine, or teach it classes with the buttons below." };
  }
  if (live.watches && live.condition.state !== "not watching") return stateOf(status, live);
  if (!latest || latest.faults.length) {
    if (trouble) return { label: "Not watching", colour: "bad", remark: trouble };
    return latest ? { label: "Sensor fault", colour: "bad", remark: latest.faults.join(", ") } : { label: "Waiting", remark: "Filling the first window." };
  }
  if (live.watches) return { label: "Not watching", colour: "bad", remark: trouble ?? "It does not know yet what is normal." };
  if (latest.unknown) {
    // A change between two known states is in a window's length of windows, and their novelty fades slowly.
    const [start, end] = live.unknown ?? [0, 0];
    if (end - start < 3 * status.window_s + 0.5) return { label: "Not sure" };
    return { label: "Unknown", colour: "warn", remark: alarm ? "" : "Unlike anything it knows. You can teach it." };
  }
  return {
    label: latest.label,
    colour: colourOf(latest.label),
    confidence: `${Math.min(99, Math.round(100 * latest.confidence))}% sure`,
    remark: alarm ? "" : "Wrong? Teach it the last seconds.",
  };
}

function showScores(scores) {
  byId("scores").classList.toggle("long", scores.some(([label]) => label.length > LONG_LABEL));
  showList(byId("scores"), scores, {
    template: () => "score",
    key: ([label]) => label,
    update(row, [label, score]) {
      const [name, bar, figure] = row.children;
      setColour(row, colourOf(label));
      setText(name, label);
      setText(figure, (Math.round(100 * score) / 100 || 0).toFixed(2));
      bar.firstChild.style.width = `${100 * Math.min(Math.max(score, 0), 1)}%`;
    },
  });
}
