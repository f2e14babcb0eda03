// Starts the page, and says whether the device is there.

import { showBanners } from "./banners.js";
import { device, refreshSoon, watch } from "./device.js";
import { byId, setColour, setText } from "./dom.js";
import { showHistory } from "./history.js";
import { showNow, showVerdict } from "./now.js";
import { enterReview, showReview } from "./review.js";
import { showTeaching } from "./teach.js";

const SHORTCUTS = { l: "teach-last", n: "teach-next" };
const LABEL_GONE_PX = 100;
const SCREENS = { now: showNow, review: showReview, history: showHistory };

addEventListener("hashchange", showScreen);
showScreen();

addEventListener("keydown", (event) => {
  const id = SHORTCUTS[event.key];
  if (!id || screen() !== "now" || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  byId(id).click();
});
addEventListener("scroll", () => document.body.classList.toggle("scrolled", scrollY > LABEL_GONE_PX));

watch(() => {
  showLink(device.error);
  showTeaching(device);
  if (device.error) return;
  showHeader(device);
  SCREENS[screen()](device);
});

function screen() {
  const name = location.hash.slice(1);
  return Object.hasOwn(SCREENS, name) ? name : "now";
}

function showScreen() {
  for (const name of Object.keys(SCREENS)) {
    byId(`${name}-screen`).hidden = name !== screen();
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === screen() ? "page" : null;
  }
  document.body.dataset.screen = screen();
  if (screen() === "review") enterReview();
  refreshSoon();
}

function showHeader(device) {
  const open = device.review.clips.filter((clip) => clip.reason !== "event").length;
  setText(byId("questions"), open ? String(open) : "");
  document.body.classList.toggle("watches", device.live.watches);
  document.body.classList.toggle("no-history", !device.status.history);
  showBanners(device);
  showVerdict(device);
}

function showLink(error) {
  document.body.classList.toggle("lost", Boolean(error));
  for (const main of document.querySelectorAll("main, #alarm")) main.inert = Boolean(error);
  setText(byId("link"), error ? "Offline" : "Live");
  setColour(byId("link"), error ? "bad" : "good");
  byId("lost").hidden = !error;
  if (!error) return;
  setText(byId("lost"), explain(error));
  setText(byId("glance"), "");
  document.title = "Offline · fieldelm";
}

function explain(error) {
  if (error.status === 401) return "This link no longer works. Get the new one with “fieldelm open --link”.";
  return `Lost the device, so what you see is old. ${error.status ? error.message : "Trying again…"}`;
}
