// The device's HTTP API.

const token = new URLSearchParams(location.search).get("token");
const READ_TIMEOUT_MS = 4000;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status; // undefined if no answer came
  }
}

export function read(route) {
  return request(route, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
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
    throw new ApiError("The device did not answer. When it is back, check whether the change was made.");
  }
  if (!response.ok) throw new ApiError(content.error, response.status);
  return content;
}
