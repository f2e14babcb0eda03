// The questions before a change, and the message after it.

import { change } from "./api.js";
import { refreshSoon } from "./device.js";
import { byId, duration, holdOffTaps, openDialog, setText } from "./dom.js";
import { Picker } from "./picker.js";
import { showButtons } from "./rows.js";

const TOAST_MS = 15000;
const dialog = byId("confirm");
const picker = new Picker(byId("confirm-classes"), () => {});
let toastTimer;

byId("toast-close").onclick = () => (byId("toast").hidden = true);
byId("confirm-no").onclick = () => dialog.close();

// Ask for a yes (`verb`, `onYes`), for one of some `options`, or for a class (`choices`, `onPick`).
export function ask({ title, text, verb = "", onYes, options = {}, choices, onPick }) {
  const closing = (run) => (...given) => {
    dialog.close();
    run(...given);
  };
  setText(byId("confirm-title"), title);
  setText(byId("confirm-text"), text);
  setText(byId("confirm-yes"), verb);
  byId("confirm-yes").hidden = !verb;
  byId("confirm-yes").onclick = closing(onYes);
  showButtons(byId("confirm-choices"), Object.fromEntries(Object.entries(options).map(([name, run]) => [name, closing(run)])));
  picker.element.hidden = !onPick;
  picker.onPick = closing(onPick);
  picker.reset(choices);
  openDialog(dialog);
}

// `describe` gives the message for the reply, and `undoOf` what its Undo button does.
export async function perform(route, body, describe, undoOf = () => null) {
  toast("Working…");
  try {
    const reply = await change(route, body);
    toast(describe(reply), undoOf(reply));
  } catch (error) {
    toast(error.message);
  }
  refreshSoon();
}

export function undo(id) {
  return perform("undo", { id }, ({ kind, label, restored }) => {
    const undone = { lesson: `the lesson “${label}”`, set: "the baseline", rename: "the new name", relabel: "the new label" }[kind];
    return `Undid ${undone}.${restored.length ? " What it had replaced counts again." : ""}`;
  });
}

export function announceLesson(lesson, afterUndo = () => {}) {
  toast(describeLesson(lesson), () => undo(lesson.id).then(afterUndo));
}

export function describeLesson(lesson) {
  const { label, new_class: isNew, seconds, replaced, relabelled, resembled, others } = lesson;
  const percent = (share) => `${Math.round(100 * share)}%`;
  const instead = replaced ? ", in place of the earlier lesson" : "";
  const harmed = others.filter((other) => other.harmed).slice(0, 2);
  return [
    relabelled ? `That lesson is now “${label}”.` : `Taught ${isNew ? "the new class " : ""}“${label}” from ${duration(seconds)}${instead}.`,
    effectOf(lesson),
    resembled.length > 0 && `Most of it looked like ${resembled.map((name) => `“${name}”`).join(" and ")}: undo it if that is what it was.`,
    ...harmed.map(({ label, before, after }) => `“${label}” is now recognised in ${percent(after)}, down from ${percent(before)}.`),
  ].filter(Boolean).join(" ");
}

function effectOf({ label, alarmed, alarms, was_unknown: wasUnknown, windows, before, after, resembled }) {
  if (alarmed) return alarms ? `An alarm like this is now called “${label}”.` : "The like of this no longer alarms.";
  if (after.right < windows / 2) return "That was too little to settle it: teach it again.";
  if (resembled.length) return "";
  if (wasUnknown || !before.label) return "It knows this from now on.";
  return before.label === label ? "It already took this for that." : `It took this for “${before.label}” before.`;
}

export function toast(text, onUndo) {
  if (document.activeElement === byId("toast-undo")) byId("toast-close").focus();
  byId("toast").hidden = false;
  holdOffTaps(byId("toast"));
  setText(byId("toast").querySelector("p"), text);
  byId("toast-undo").hidden = !onUndo;
  byId("toast-undo").onclick = onUndo;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), TOAST_MS);
}
