// The device's HTTP API, and its refusals in words that make sense on this page.

const token = new URLSearchParams(location.search).get("token");
const READ_TIMEOUT_MS = 4000;
const SLOW_READ_TIMEOUT_MS = 30000;
const REFUSALS = {
  changed: "The models changed after you asked, so nothing was rolled back. Look again.",
  gone: "The device no longer has that moment. If it kept a clip, that is under Review.",
  no_class: "That class has just been removed. Type its name to add it again.",
  no_clip: "That clip is no longer on the device.",
  no_lesson: "That has already been undone.",
  no_model: "The device has no model yet.",
  not_running: "The device’s service is not running.",
};
const SHELL_ADVICE = /--[a-z]|fieldelm [a-z]|[a-z]=/;

export class ApiError extends Error {
  constructor(message, status, kind) {
    super(message);
    this.status = status; // undefined if no answer came
    this.kind = kind;
  }
}

export function read(route, { isSlow = false } = {}) {
  return request(route, { signal: AbortSignal.timeout(isSlow ? SLOW_READ_TIMEOUT_MS : READ_TIMEOUT_MS) });
}

export function change(route, body = {}) {
  return request(route, { method: "POST", body: JSON.stringify(body) });
}

async function request(route, options) {
  let response, content;
  try {
    response = await fetch(`api/${route}`, { ...options, headers: { Authorization: `Bearer ${token}` } });
    content = await response.json();
  } catch {
    throw new ApiError("The device did not answer. It is safe to try again.");
  }
  if (!response.ok) throw new ApiError(inOwnWords(content), response.status, content.kind);
  return content;
}

function inOwnWords({ error, kind }) {
  const sentences = error.split(/(?<=[.?]) /).filter((sentence) => !SHELL_ADVICE.test(sentence));
  return REFUSALS[kind] ?? (sentences.join(" ") || "The device refused that.");
}
