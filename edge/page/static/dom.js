// Small helpers. Text only ever goes in through textContent, so a label cannot become markup.

const PALETTE_SIZE = 8;
const SYMBOLS = { degC: "°C", degF: "°F", "m/s2": "m/s²" };
const DOUBLE_TAP_MS = 500;

export const byId = (id) => document.getElementById(id);
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setColour(element, name) {
  element.style.setProperty("--colour", `var(--${name})`);
}

export function colourAt(index) {
  return index < 0 ? "muted" : `c${index % PALETTE_SIZE}`;
}

// Makes the children match the items. Those that stay are left in place, and so keep the focus.
export function showList(parent, items, { template, key, update }) {
  const keys = items.map(key);
  const wanted = new Set(keys);
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.dataset.key)) kept.set(child.dataset.key, child);
    else remove(child);
  }
  items.forEach((item, index) => {
    const child = kept.get(keys[index]) ?? byId(template(item)).content.firstElementChild.cloneNode(true);
    child.dataset.key = keys[index];
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    update(child, item, index);
  });
}

// Whoever uses a keyboard stays where they were.
function remove(child) {
  if (child.contains(document.activeElement)) {
    const home = child.closest("section") ?? child.parentElement;
    home.tabIndex = -1;
    home.focus({ preventScroll: true });
  }
  child.remove();
}

export function duration(seconds) {
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 3 * 86400 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export function dateAndTime(date) {
  if (!date || Number.isNaN(Date.parse(date))) return "Time not known";
  return new Date(date).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}

// A dialog has a place in the browser's history, so that Back closes it.
export function openDialog(dialog) {
  holdOffTaps(dialog);
  dialog.showModal();
  if (!history.state?.isDialog) history.pushState({ isDialog: true }, "");
}

addEventListener("popstate", () => document.querySelector("dialog[open]")?.close());
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => {
    holdOffTaps(document.body);
    if (history.state?.isDialog && !document.querySelector("dialog[open]")) history.back();
  });
}

// What appears under a finger must not take the second half of a double tap.
export function holdOffTaps(element, ms = DOUBLE_TAP_MS) {
  element.classList.add("appearing");
  clearTimeout(element.heldOff);
  element.heldOff = setTimeout(() => element.classList.remove("appearing"), ms);
}

export function unitSuffix(unit) {
  return unit === "unspecified" ? "" : ` ${SYMBOLS[unit] ?? unit}`;
}
