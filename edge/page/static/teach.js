// The sheet on which a lesson is given its label.
//
// Each opening has a ticket: its moment, "#", and a random part. The device holds the moment's
// samples under it, and a second lesson for the same moment replaces the first.

import { change } from "./api.js";
import { announceLesson, toast } from "./changes.js";
import { showCharts } from "./charts.js";
import { device, refreshSoon } from "./device.js";
import { byId, duration, openDialog, pause, setText } from "./dom.js";
import { Picker } from "./picker.js";

const COUNTDOWN_S = 3;
const LONGEST_CORRECTION_S = 20;
const CANCELS = "fieldelm-cancels"; // in the browser's storage, so that a reload loses none
const sheet = byId("teach");
const progress = sheet.querySelector("progress");
const picker = new Picker(byId("classes"), submit);
let opening = null; // what the sheet was opened for
let isCancelling = false;

byId("teach-last").onclick = teachLast;
byId("teach-next").onclick = teachNext;
byId("teach-cancel").onclick = () => sheet.close();
byId("seconds").oninput = showSpan;
sheet.onclose = () => {
  if (sheet.open) return;
  if (opening.isSent && !opening.isAnswered) storeCancels([...storedCancels(), opening.ticket]);
  else change("cancel", { ticket: opening.ticket }).catch(() => {});
};

const storedCancels = () => JSON.parse(localStorage.getItem(CANCELS) ?? "[]");
const storeCancels = (tickets) => localStorage.setItem(CANCELS, JSON.stringify(tickets));

// A lesson that was cancelled on its way is taken back, as soon as the device can be reached.
async function sendCancel() {
  const [ticket] = storedCancels();
  if (!ticket || isCancelling) return;
  isCancelling = true;
  try {
    await change("cancel", { ticket, undo: true });
    storeCancels(storedCancels().filter((each) => each !== ticket));
    toast("The lesson was cancelled, and nothing was kept.");
    refreshSoon();
  } catch {
    await pause(1000);
  }
  isCancelling = false;
}

export function showTeaching({ live, error }) {
  const length = live?.lesson_s ? ` ${duration(live.lesson_s)}` : "";
  for (const which of ["last", "next"]) {
    setText(byId(`teach-${which}`), `Teach ${which}${length}`);
    byId(`teach-${which}`).disabled = Boolean(error) || !live.sensors.length;
  }
  if (!error) sendCancel();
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

export const momentOf = (event) => `event ${event.start}`;

export function correct(event, [start, end]) {
  const hint = (length) => `The device took these ${length} for “${event.label}”.`;
  open({ title: "What was it really?", hint, moment: momentOf(event), start, end });
}

// If something unknown has only just begun, the lesson starts with it and runs on past the tap.
function teachLast() {
  const { time, latest, unknown, lesson_s: usual } = device.live;
  const end = latest?.unknown && unknown ? Math.max(time, unknown[0] + usual) : time;
  const hint = (length) =>
    end > time
      ? `It learns ${length}, from where the unknown part began. Let that go on for a moment.`
      : `It learns the ${length} before you tapped. They are held, so take your time.`;
  open({ title: "What just happened?", hint, end });
}

export function teachAlarmAsNormal() {
  const hint = (length) => `It learns the last ${length} as normal, and stops alarming at their like.`;
  open({ title: "Is this normal?", hint, end: device.live.time, choices: { offered: device.live.normal, newName: "" } });
}

export function teachAlarmAsFault() {
  const hint = (length) => `It learns the last ${length} under that name, and goes on alarming at their like.`;
  open({ title: "What is the fault?", hint, end: device.live.time, choices: { offered: device.live.faults, newName: "The fault’s name" } });
}

function teachNext() {
  open({ title: "What will you show it?", hint: () => `Recording starts ${COUNTDOWN_S} s after you choose.` });
}

function open(purpose) {
  if (sheet.open) return;
  const random = crypto.getRandomValues(new Uint32Array(2)).join("-");
  const own = (opening = { ticket: `${purpose.moment ?? random}#${random}`, ...purpose, run: device.live.run });
  setText(byId("teach-title"), own.title);
  byId("length").hidden = "start" in own;
  byId("seconds").value = Math.ceil(100 * device.live.lesson_s) / 100;
  picker.reset(own.choices);
  showChoosing("");
  openDialog(sheet);
  showSpan();
  (picker.choices.firstElementChild ?? byId("teach-cancel")).focus({ preventScroll: true }); // a field would raise the keyboard
  if (own.end === undefined) return;
  own.holding = change("hold", { ticket: own.ticket, until: own.end }).then(
    (held) => {
      own.held = held;
      if (opening === own) showSpan();
    },
    () => {}, // the device may well still have the samples
  );
}

// What will be learned: no more than the device holds.
function chosenSpan({ start, end, held }) {
  const [oldest, newest] = held?.span ?? [device.live.kept_from, end];
  return [Math.max(start ?? end - (byId("seconds").valueAsNumber || 0), oldest), Math.min(end, newest)];
}

function showSpan() {
  const span = chosenSpan(opening);
  const first = opening.held?.sensors[0];
  setText(byId("teach-hint"), opening.hint(duration(Math.max(0, span[1] - span[0]))));
  byId("held").classList.toggle("awaited", opening.end !== undefined);
  const seconds = first && first.times.at(-1) - first.times[0];
  showCharts(byId("held"), first ? [{ ...first, seconds, span }] : [], 1);
}

async function submit(label, isNew) {
  const own = opening;
  const { shortest_s: shortest } = device.live;
  if (!("start" in own) && byId("seconds").valueAsNumber < shortest) return picker.complain(`A lesson needs at least ${duration(shortest)}.`);
  if (!("start" in own) && !byId("seconds").reportValidity()) return;
  const isCurrent = () => sheet.open && opening === own;
  const next = own.end === undefined ? byId("seconds").valueAsNumber : undefined;
  if (next && !(await countDown(isCurrent))) return;
  showWorking(label, next, isCurrent);
  await own.holding;
  if (!isCurrent()) return;
  try {
    const source = next ? { next } : { span: chosenSpan(own) };
    [own.isSent, own.isAnswered] = [true, false];
    const taught = await change("teach", { label, new: isNew, ticket: own.ticket, ...source });
    own.isAnswered = true;
    if (!isCurrent()) return;
    sheet.close();
    announceLesson(taught);
  } catch (error) {
    own.isAnswered = Boolean(error.status);
    if (isCurrent()) showChoosing(error.message);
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

async function showWorking(label, seconds, isCurrent) {
  const started = performance.now();
  do {
    const share = (performance.now() - started) / 1000 / (seconds ?? 0);
    if (share < 1) showStage(`Show it “${label}” now`, share);
    else showStage("Learning…");
    await pause(100);
  } while (isCurrent() && !byId("working").hidden);
}

function showStage(text, share) {
  byId("choosing").hidden = true;
  byId("working").hidden = false;
  setText(byId("stage"), text);
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
}

function showChoosing(error) {
  byId("choosing").hidden = false;
  byId("working").hidden = true;
  picker.complain(error);
}
