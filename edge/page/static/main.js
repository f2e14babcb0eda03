// Starts the page, and says whether the device is there.

import { device, watch } from "./device.js";
import { byId, setColour, setText } from "./dom.js";
import { showLists } from "./lists.js";
import { showNow } from "./now.js";
import { showTeaching } from "./teach.js";

const SHORTCUTS = { l: "teach-last", n: "teach-next" };
const LABEL_GONE_PX = 60;

addEventListener("keydown", (event) => {
  const id = SHORTCUTS[event.key];
  if (!id || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  byId(id).click();
});
addEventListener("scroll", () => document.body.classList.toggle("scrolled", scrollY > LABEL_GONE_PX));

watch(() => {
  showLink(device.error);
  showTeaching(device);
  if (device.error) return;
  showNow(device);
  showLists(device);
});

function showLink(error) {
  document.body.classList.toggle("lost", Boolean(error));
  document.querySelector("main").inert = Boolean(error);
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
