// Some seconds against what is normal: the spectrum, and the warmer regions of a picture.

import { setColour, setText, showList } from "./dom.js";
import { showTraces } from "./traces.js";

// Another axis is shown only once it differs so many times as much. An alarm names the worst.
const [STEADINESS, STEADINESS_IN_ALARM] = [1.5, 1.1];
const NOTABLE = 0.5; // of the alarm's limit

export function showComparison(parent, { spectra, regions }, when = "now") {
  const worstOf = (spectrum) => Math.max(NOTABLE, ...spectrum.bands.map((band) => Math.abs(band.score)));
  const steadiness = spectra.some((spectrum) => worstOf(spectrum) > 1) ? STEADINESS_IN_ALARM : STEADINESS;
  const weightOf = (spectrum) => worstOf(spectrum) * (spectrum.name === parent.dataset.shown ? steadiness : 1);
  const [spectrum] = [...spectra].sort((a, b) => weightOf(b) - weightOf(a));
  const isWarmer = regions.some((region) => Math.abs(region.score) > NOTABLE);
  parent.dataset.shown = spectrum?.name;
  showList(parent, [spectrum && "spectrum", regions.length > 0 && (isWarmer || !spectrum) && "regions"].filter(Boolean), {
    template: (kind) => kind,
    key: (kind) => kind,
    update: (section, kind) => (kind === "spectrum" ? showSpectrum(section, spectrum, when) : showRegions(section, regions)),
  });
}

// Each band is drawn as a level step, as wide as the others.
function showSpectrum(section, { name, bands }, when) {
  const steps = (key) => bands.flatMap((band) => [band[key], band[key]]);
  showTraces(section, {
    name: "the spectrum against normal",
    title: `Spectrum of ${name}`,
    unit: "dB",
    times: bands.flatMap((_, index) => [index, index + 1]),
    seconds: bands.length,
    longestStep: Infinity,
    axis: bands.map((band, index) => ({ time: index + 1, text: hertz(band.high_hz) })),
    traces: [
      { channel: "normal", colour: "muted", values: steps("normal") },
      { channel: when, colour: bands.some((band) => band.score > 1) ? "bad" : "c0", values: steps("now") },
    ],
  });
  const [worst] = [...bands].sort((a, b) => Math.abs(b.score) - Math.abs(a.score));
  const change = `${worst.now > worst.normal ? "Up" : "Down"} ${Math.abs(worst.now - worst.normal).toFixed(0)} dB`;
  setText(section.querySelector("p"), Math.abs(worst.score) > NOTABLE ? `${change} from ${hertz(worst.low_hz)} to ${hertz(worst.high_hz)}.` : "No band is far from normal.");
}

const hertz = (value) => (value < 1000 ? `${+value.toPrecision(2)} Hz` : `${+(value / 1000).toPrecision(2)} kHz`);

function showRegions(section, regions) {
  showList(section.querySelector("ul"), regions, {
    template: () => "item",
    key: (region) => region.name,
    update(cell, { name, change, unit, score }) {
      const rounded = Math.round(10 * change) / 10;
      setText(cell, `${rounded > 0 ? "+" : ""}${(rounded || 0).toFixed(1)} ${unit}`);
      setColour(cell, change > 0 ? "c7" : "c0");
      cell.style.setProperty("--share", `${Math.min(60, 40 * Math.abs(score))}%`);
      cell.title = name;
    },
  });
}
