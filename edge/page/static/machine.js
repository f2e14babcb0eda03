// A watched machine: its state, its figures, its trend, and the baseline in which it learns normal.

import { read } from "./api.js";
import { ask, perform } from "./changes.js";
import { showCharts } from "./charts.js";
import { showComparison } from "./comparison.js";
import { byId, duration, setText, showList, unitSuffix } from "./dom.js";
import { readPeriod, trendPlots } from "./timeline.js";

const BASELINES = { "2 minutes": 120, "1 hour": 3600, "24 hours": 86400, "7 days": 7 * 86400 };
const TREND_S = 30 * 86400;
let trends = [];

// Each is fetched when it is due, and never while an earlier fetch is under way.
const refreshTrend = every(60000, async () => {
  const plots = trendPlots(await readPeriod({ longest: TREND_S }, { limit: 1 }));
  trends = plots.filter((plot) => plot.traces[0].values.filter((value) => value !== null).length > 2);
});
const refreshComparison = every(1000, async () => showComparison(byId("comparison"), await read("comparison")));

function every(ms, work) {
  let dueAt = 0;
  return async () => {
    if (performance.now() < dueAt) return;
    dueAt = Infinity;
    await work().catch(() => {}); // the page says elsewhere that the device is lost
    dueAt = performance.now() + ms;
  };
}

export function stateOf({ baseline, classes }, { condition, latest, normal }) {
  const isBlind = !latest && "It was so when the device last saw it.";
  const isNamed = latest && !latest.unknown && classes.length > 1 && normal.length > 1;
  return {
    learning: { label: "Learning", colour: "c0", remark: baseline ? progressOf(baseline) : "" },
    stopped: { label: "Stopped", remark: "The machine is standing still." },
    well: { label: "Well", colour: "good", remark: isNamed ? `It runs as usual: “${latest.label}”.` : "It runs as usual." },
    warning: { label: "Warning", colour: "warn", remark: isBlind || "It runs differently from usual. Look at it when you can." },
    danger: { label: "Danger", colour: "bad", remark: isBlind || "It is far from normal. Look at it now." },
  }[condition.state];
}

function progressOf({ done_s: done, seconds, quiet_s: quiet, settled, problems }) {
  const news = settled ? `Nothing new for ${duration(quiet)}, so you may finish.` : "Let the machine do all that it normally does.";
  return [`${duration(done)} of ${duration(seconds)}.`, news, ...problems].join(" ");
}

export function showMachine({ status, live }) {
  const { velocity, max_temperature: temperature, running_s: runningS, starts } = live.condition;
  const hours = runningS / 3600;
  const readings = {
    Vibration: velocity !== null && `${velocity.toFixed(velocity < 1 ? 2 : 1)} mm/s`,
    Temperature: temperature !== null && `${temperature.toFixed(1)}${unitSuffix(live.temperature_unit)}`,
    "Running time": runningS > 0 && (hours < 2 ? duration(runningS) : `${Math.round(hours).toLocaleString()} h`),
    Starts: starts > 0 && starts.toLocaleString(),
  };
  showList(byId("readings"), live.watches ? Object.entries(readings).filter(([, value]) => value) : [], {
    template: () => "reading",
    key: ([name]) => name,
    update: (element, texts) => texts.forEach((text, index) => setText(element.children[index], text)),
  });
  byId("trend").hidden = !(live.watches && status.history);
  byId("comparison").hidden = !(live.latest?.anomaly != null && (live.watches || live.alarm));
  if (!byId("trend").hidden) refreshTrend();
  showCharts(byId("trend"), byId("trend").hidden ? [] : trends, 1);
  if (!byId("comparison").hidden) refreshComparison();
}

export function showBaseline({ baseline, classes }, live) {
  const [button, progress] = [byId("baseline"), byId("baseline-progress")];
  const isFirst = !classes.length;
  progress.hidden = !baseline?.learning;
  button.hidden = !live.sensors.length || !(isFirst || live.watches);
  button.className = baseline?.learning ? "" : isFirst ? "primary" : "more";
  if (baseline?.learning) {
    progress.value = baseline.done_s / baseline.seconds;
    setText(button, "Finish now");
    button.onclick = askToFinish;
  } else {
    setText(button, isFirst ? "Watch this machine" : "Learn what is normal again");
    button.onclick = () => askToStart(live.alarm);
  }
}

function askToStart(alarm) {
  const start = (seconds) => () => perform("baseline", { seconds }, () => "It is learning what is normal. You can close this page.");
  const caution = alarm ? "There is an alarm. If the fault is still there, it will become normal. " : "";
  ask({
    title: "For how long should it learn?",
    text: `${caution}It takes all that the machine does in that time as normal. Choose long enough for every speed, load and start.`,
    options: Object.fromEntries(Object.entries(BASELINES).map(([name, seconds]) => [name, start(seconds)])),
  });
}

function askToFinish() {
  ask({
    title: "Finish learning?",
    text: "From then on, what it has not met will raise an alarm.",
    verb: "Finish",
    onYes: () => perform("end-baseline", {}, () => "It is watching the machine."),
  });
}
