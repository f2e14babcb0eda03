// Undo and rollback, and the message that follows any change.

import { change } from "./api.js";
import { refreshSoon } from "./device.js";
import { byId, duration, setText } from "./dom.js";

const TOAST_MS = 15000;
let toastTimer;

byId("toast-close").onclick = hideToast;
byId("confirm-no").onclick = () => byId("confirm").close();

export function undo(lesson) {
  const text = `The device will forget these ${duration(lesson.seconds)} of “${lesson.label}” for good.`;
  ask("Undo this lesson?", text, "Undo", () => undoAtOnce(lesson));
}

export function rollBack(previous) {
  ask("Roll back?", `The device will go back to model ${previous}, and keep its lessons.`, "Roll back", () =>
    perform("rollback", {}, (reply) => `Model ${reply.model} is active again.`),
  );
}

export function toast(text, lessonToUndo) {
  byId("toast").hidden = false;
  setText(byId("toast").querySelector("p"), text);
  byId("toast-undo").hidden = !lessonToUndo;
  byId("toast-undo").onclick = () => undoAtOnce(lessonToUndo);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hideToast, TOAST_MS);
}

function hideToast() {
  byId("toast").hidden = true;
}

function undoAtOnce(lesson) {
  perform("undo", { id: lesson.id }, () => `Undid the lesson “${lesson.label}”.`);
}

async function perform(route, body, describe) {
  toast("Working…");
  try {
    toast(describe(await change(route, body)));
  } catch (error) {
    toast(error.message);
  }
  refreshSoon();
}

function ask(title, text, verb, onYes) {
  setText(byId("confirm-title"), title);
  setText(byId("confirm-text"), text);
  setText(byId("confirm-yes"), verb);
  byId("confirm-yes").onclick = () => {
    byId("confirm").close();
    onYes();
  };
  byId("confirm").showModal();
}
