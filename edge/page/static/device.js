// What is known of the device, kept fresh by polling.

import { read } from "./api.js";
import { colourAt, pause } from "./dom.js";

const LIVE_MS = 200;
const STATUS_MS = 1000;
const REVIEW_MS = 5000;
const RETRY_MS = 1000;
const FAULT_COLOURS = ["c7", "c3", "c4", "c2"]; // none of them looks like good news

export const device = { status: null, live: null, taught: { lessons: [], changes: [] }, review: { clips: [], keeping: true }, error: null };
let statusDueAt = 0;
let reviewDueAt = 0;
let reviewsAsked = 0;
let lessonsKey = null;

export const isFault = (label) => device.live.faults.includes(label);

export function colourOf(label) {
  if (isFault(label)) return FAULT_COLOURS[device.live.faults.indexOf(label) % FAULT_COLOURS.length];
  return colourAt(device.status.classes.indexOf(label));
}

export function refreshSoon() {
  statusDueAt = reviewDueAt = 0;
  lessonsKey = null;
}

// One request at a time, so a slow network lowers the frame rate and nothing piles up.
export async function watch(onChange) {
  for (;;) {
    const beat = pause(device.error ? RETRY_MS : LIVE_MS);
    await poll();
    onChange();
    await beat;
    await new Promise(requestAnimationFrame); // which never comes while the page is hidden
  }
}

async function poll() {
  try {
    if (performance.now() >= statusDueAt) await pollStatus();
    device.live = await read("live");
    if (performance.now() >= reviewDueAt) pollReview();
    device.error = null;
  } catch (error) {
    device.error = error;
    refreshSoon();
  }
}

// Beside the rest, as ranking the clips anew takes a while, and may fail while all else works.
export async function pollReview() {
  const asked = ++reviewsAsked;
  reviewDueAt = Infinity;
  try {
    const review = await read("review", { isSlow: true });
    if (asked === reviewsAsked) device.review = review; // an earlier reply must not undo a later one
  } catch (error) {
    if (error.kind === "history") device.review = { ...device.review, problem: error.message };
  }
  if (reviewDueAt === Infinity) reviewDueAt = performance.now() + REVIEW_MS;
}

async function pollStatus() {
  statusDueAt = performance.now() + STATUS_MS;
  device.status = await read("status");
  const key = JSON.stringify([device.status.model, device.status.knowledge, device.status.classes]);
  if (key === lessonsKey) return;
  device.taught = await read("lessons");
  lessonsKey = key;
}
