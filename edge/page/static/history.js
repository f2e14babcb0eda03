// The history screen: a period to choose or zoom into, its pictures, and a list that can be filtered.

import { showCharts } from "./charts.js";
import { colourOf } from "./device.js";
import { byId, dateAndTime, duration, setColour, setText, showList } from "./dom.js";
import { showRows } from "./rows.js";
import { drawTimeline, partsOf, readPeriod, timeAt, trendPlots } from "./timeline.js";

const PERIODS = { all: undefined, hour: 3600, day: 86400, week: 7 * 86400, month: 31 * 86400, year: 366 * 86400 };
const CAUSES = { off: "The device was off", paused: "The device was paused" };
const REFRESH_MS = 20000;
const [FIRST_ROWS, MORE_ROWS, ZOOM, CLOSEST_S] = [12, 100, 12, 1200];
const filter = byId("filter");
let wanted = { name: "all" };
let shown = null; // the period as it was last fetched, with the entries so far
let dueAt = 0;
let isFiltered = false;

for (const button of byId("periods").children) button.onclick = () => choose({ name: button.value, seconds: PERIODS[button.value] });
byId("timeline").onclick = (event) => {
  if (!shown) return;
  const seconds = Math.max(CLOSEST_S, (shown.until - shown.since) / ZOOM);
  choose({ seconds, end: timeAt(event, shown) + seconds / 2 });
};
filter.onchange = () => {
  isFiltered = true;
  choose({ ...wanted });
};
byId("more-entries").onclick = showMore;
for (const [source, type] of [[window, "resize"], [matchMedia("(prefers-color-scheme: dark)"), "change"]]) {
  source.addEventListener(type, () => shown && !byId("history-screen").hidden && draw());
}
addEventListener("hashchange", () => (dueAt = 0));

function choose(period) {
  [wanted, dueAt] = [period, 0];
}

export async function showHistory({ status, live }) {
  byId("history-off").hidden = Boolean(status.history);
  showList(byId("filter-classes"), status.classes, { template: () => "option", key: (label) => label, update: setText });
  if (!isFiltered) filter.selectedIndex = live.watches ? 0 : 1;
  if (!status.history || performance.now() < dueAt) return;
  dueAt = performance.now() + REFRESH_MS;
  for (const button of byId("periods").children) button.ariaPressed = button.value === wanted.name;
  await fetchPeriod(wanted, { limit: FIRST_ROWS }, []);
}

// The list that was lengthened stays as it is, until another period or filter is chosen.
async function showMore() {
  dueAt = Infinity;
  await fetchPeriod(shown.fixed, { limit: MORE_ROWS, skip: shown.entries.length }, shown.entries);
}

async function fetchPeriod(period, page, earlier) {
  const asked = wanted;
  const isClass = filter.selectedOptions[0].parentElement !== filter;
  try {
    const found = await readPeriod(period, { ...page, ...(isClass ? { label: filter.selectedOptions[0].textContent } : { type: filter.value }) });
    if (asked !== wanted) return;
    const entries = new Map([...earlier, ...found.entries].map((entry) => [keyOf(entry), entry]));
    shown = { ...found, entries: [...entries.values()], fixed: { seconds: found.until - found.since - found.stepS, end: found.until } };
    setText(byId("history-problem"), "");
    draw();
  } catch (error) {
    setText(byId("history-problem"), error.message);
  }
}

function draw() {
  setText(byId("timeline-title"), `${dateAndTime(new Date(1000 * shown.since))} to ${wanted.end ? dateAndTime(new Date(1000 * shown.until)) : "now"}`);
  drawTimeline(byId("timeline"), shown);
  showTotals(shown.trend);
  showCharts(byId("trends"), trendPlots(shown));
  showRows("entries", shown.entries.map(entryRow));
  byId("more-entries").hidden = !shown.more;
}

function showTotals(trend) {
  const totals = new Map();
  for (const part of trend.flatMap(partsOf)) {
    const key = `${part.colour} ${part.name}`;
    totals.set(key, { ...part, key, seconds: part.seconds + (totals.get(key)?.seconds ?? 0) });
  }
  showList(byId("totals"), [...totals.values()], {
    template: () => "key",
    key: (total) => total.key,
    update(key, total) {
      setColour(key, total.colour);
      setText(key.lastChild, `${total.name} ${duration(total.seconds)}`);
    },
  });
}

const keyOf = (entry) => `${entry.run} ${entry.run_s} ${entry.type} ${entry.sensor} ${entry.label}`;

function entryRow(entry) {
  const isDanger = entry.level === "danger";
  const [title, colour, remark] = {
    event: [entry.label, colourOf(entry.label), entry.count && `${entry.count} times`],
    alarm: [`${isDanger ? "Danger" : "Warning"}${entry.label ? `: ${entry.label}` : ""}`, isDanger ? "bad" : "amber", entry.change],
    knock: ["A hard knock", "warn", entry.change],
    unknown: ["Unknown", "unknown", `nearest to “${entry.nearest}”`],
    outage: [CAUSES[entry.cause] ?? `${entry.sensor} was not watched`, "ink", !CAUSES[entry.cause] && entry.cause],
  }[entry.type];
  const length = `${duration(entry.seconds)}${entry.ongoing ? " so far" : ""}`;
  return { key: keyOf(entry), title, colour, detail: [dateAndTime(entry.start), length, remark].filter(Boolean).join(" · ") };
}
