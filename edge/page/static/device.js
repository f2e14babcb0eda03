// What is known of the device, kept fresh by polling.

import { read } from "./api.js";
import { pause } from "./dom.js";

const LIVE_MS = 200;
const STATUS_MS = 1000;
const RETRY_MS = 1000;

export const device = { status: null, live: null, lessons: [], error: null };
let statusDueAt = 0;
let lessonsKey = null;

export function refreshSoon() {
  statusDueAt = 0;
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
    device.error = null;
  } catch (error) {
    device.error = error;
    refreshSoon();
  }
}

async function pollStatus() {
  statusDueAt = performance.now() + STATUS_MS;
  device.status = await read("status");
  const key = JSON.stringify([device.status.model, device.status.lessons, device.status.classes]);
  if (key === lessonsKey) return;
  lessonsKey = key;
  device.lessons = (await read("lessons")).lessons;
}
