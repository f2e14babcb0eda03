// The label, the scores and the sensors' pictures.

import { byId, colourAt, setColour, setText, showList } from "./dom.js";
import { showThermal } from "./thermal.js";
import { plotsOf, showTraces } from "./traces.js";

export function showNow({ status, live }) {
  const { label, colour = "muted", confidence = "", remark = "" } = verdict(status, live.latest);
  for (const element of [byId("label"), byId("glance")]) {
    setText(element, label);
    setColour(element, colour);
  }
  setText(byId("confidence"), confidence);
  setText(byId("remark"), remark);
  setText(byId("spoken"), live.events.at(-1)?.label ?? ""); // an event: each window would be chatter
  document.title = `${label} · fieldelm`;
  showScores(status.classes, new Map(Object.entries(live.latest?.scores ?? {})));
  showCharts(live.sensors);
}

function verdict(status, latest) {
  if (!status.model) return { label: "No model", remark: "The device only records." };
  if (!latest) {
    const away = status.sensors.find((sensor) => sensor.state !== "streaming");
    if (!away) return { label: "Waiting", remark: "Filling the first window." };
    return { label: "No signal", colour: "bad", remark: away.problem ?? `${away.name} is ${away.state}.` };
  }
  if (latest.faults.length) {
    return { label: "Sensor fault", colour: "bad", remark: `${latest.faults.join(", ")}: see Sensors, below.` };
  }
  if (latest.unknown) return { label: "Unknown", colour: "warn", remark: "Unlike anything it knows. You can teach it." };
  return {
    label: latest.label,
    colour: colourAt(status.classes.indexOf(latest.label)),
    confidence: `${Math.min(99, Math.round(100 * latest.confidence))}% sure`,
    remark: "Wrong? Teach it the last seconds.",
  };
}

function showScores(classes, scores) {
  showList(byId("scores"), classes, {
    template: () => "score",
    key: (label) => label,
    update(row, label, index) {
      const [name, bar, figure] = row.children;
      const score = scores.get(label);
      setColour(row, colourAt(index));
      setText(name, label);
      setText(figure, score === undefined ? "–" : (Math.round(100 * score) / 100 || 0).toFixed(2));
      bar.firstChild.style.width = `${100 * Math.min(Math.max(score ?? 0, 0), 1)}%`;
    },
  });
}

function showCharts(sensors) {
  const plots = sensors.filter((sensor) => !sensor.shape).flatMap(plotsOf);
  showList(byId("charts"), [...plots, ...sensors.filter((sensor) => sensor.shape)], {
    template: (chart) => (chart.shape ? "thermal" : "traces"),
    key: (chart) => JSON.stringify([chart.name, chart.unit, chart.shape]),
    update: (section, chart) => (chart.shape ? showThermal : showTraces)(section, chart),
  });
}
