// The sheet on which a lesson is given its label.

import { change } from "./api.js";
import { toast } from "./changes.js";
import { device, refreshSoon } from "./device.js";
import { byId, colourAt, duration, pause, setColour, setText, showList } from "./dom.js";

const COUNTDOWN_S = 3;
const LONGEST_CORRECTION_S = 20;
const sheet = byId("teach");
const progress = sheet.querySelector("progress");
let opening = null; // what the sheet was opened for

byId("teach-last").onclick = teachLast;
byId("teach-next").onclick = teachNext;
byId("teach-cancel").onclick = () => sheet.close();
byId("new-class").onsubmit = (event) => {
  event.preventDefault();
  const typed = byId("new-label").value.trim();
  const known = device.status.classes.find((label) => label.toLowerCase() === typed.toLowerCase());
  submit(known ?? typed, !known);
};

export function showTeaching({ live, error }) {
  const length = live?.lesson_s ? ` ${duration(live.lesson_s)}` : "";
  for (const which of ["last", "next"]) {
    setText(byId(`teach-${which}`), `Teach ${which}${length}`);
    byId(`teach-${which}`).disabled = Boolean(error) || !live.latest;
  }
  // A restarted service counts time anew, so the moment that was chosen would be another.
  if (sheet.open && !error && live.run !== opening.run) {
    sheet.close();
    toast("The device restarted, so that moment is gone.");
  }
}

// The part of an event that can still be taught, if any.
export function spanOf(event, live) {
  const end = event.end ?? live.time;
  const start = Math.max(event.start, live.kept_from, end - Math.max(LONGEST_CORRECTION_S, live.lesson_s));
  return start < end && (start === event.start || start <= end - live.lesson_s) ? [start, end] : null;
}

export function correct(label, span) {
  const hint = `The device took these ${duration(span[1] - span[0])} for “${label}”.`;
  open({ title: "What was it really?", hint, isFixed: true, source: () => ({ span }) });
}

// The moment is that of the tap, however long it then takes to type a name.
function teachLast() {
  const end = device.live.time;
  const hint = "It learns the seconds before you tapped, so take your time.";
  open({ title: "What just happened?", hint, source: (seconds) => ({ span: [end - seconds, end] }) });
}

function teachNext() {
  const hint = `Recording starts ${COUNTDOWN_S} s after you choose.`;
  open({ title: "What will you show it?", hint, source: (seconds) => ({ next: seconds }) });
}

function open(purpose) {
  opening = { ...purpose, run: device.live.run };
  setText(byId("teach-title"), purpose.title);
  setText(byId("teach-hint"), purpose.hint);
  byId("length").hidden = Boolean(purpose.isFixed);
  byId("seconds").value = Math.ceil(100 * device.live.lesson_s) / 100;
  byId("new-label").value = "";
  showList(byId("classes"), device.status.classes, { template: () => "choice", key: (label) => label, update: showChoice });
  showChoosing("");
  sheet.showModal();
  byId("classes").firstElementChild.focus(); // not a field, which would raise the phone's keyboard
}

function showChoice(button, label, index) {
  setColour(button, colourAt(index));
  setText(button.lastChild, label);
  button.onclick = () => submit(label, false);
}

async function submit(label, isNew) {
  if (!opening.isFixed && !byId("seconds").reportValidity()) return;
  const own = opening;
  const isCurrent = () => sheet.open && opening === own;
  const lesson = { label, new: isNew, ...own.source(byId("seconds").valueAsNumber) };
  if (lesson.next && !(await countDown(isCurrent))) return;
  showWorking(lesson, isCurrent);
  try {
    const taught = await change("teach", lesson);
    if (isCurrent()) sheet.close();
    toast(describe(taught), taught);
  } catch (error) {
    if (isCurrent()) showChoosing(error.message);
    else toast(error.message);
  }
  refreshSoon();
}

async function countDown(isCurrent) {
  for (let left = COUNTDOWN_S; left > 0 && isCurrent(); left--) {
    showStage(`Get ready: ${left}`, 0);
    await pause(1000);
  }
  return isCurrent();
}

async function showWorking(lesson, isCurrent) {
  const started = performance.now();
  setText(byId("teach-cancel"), "Hide"); // the device carries on
  do {
    const share = (performance.now() - started) / 1000 / (lesson.next ?? 0);
    if (share < 1) showStage(`Show it “${lesson.label}” now`, share);
    else showStage("Learning…");
    await pause(100);
  } while (isCurrent() && !byId("working").hidden);
}

function showStage(text, share) {
  byId("choosing").hidden = true;
  byId("working").hidden = false;
  setText(byId("teach-error"), "");
  setText(byId("stage"), text);
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
}

function showChoosing(error) {
  byId("choosing").hidden = false;
  byId("working").hidden = true;
  setText(byId("teach-error"), error);
  setText(byId("teach-cancel"), "Cancel");
}

function describe({ label, new_class: isNew, windows, before, after }) {
  const taught = `Taught ${isNew ? "the new class " : ""}“${label}”.`;
  if (before.right === windows && after.right === windows) return `${taught} It already had that right.`;
  if (after.right < windows / 2) return `${taught} That was too little to settle it: teach it again.`;
  return `${taught} It now gets ${after.right} of these ${windows} windows right; before, ${before.right}.`;
}
