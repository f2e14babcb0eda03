// The clips that the device would like to have labelled, and their answers.
//
// A tap must label the clip that the owner was looking at. So the question changes only on the
// owner's own act, or when an alarm arrives before they have touched it.

import { change, read } from "./api.js";
import { announceLesson, ask, perform, toast } from "./changes.js";
import { showComparison } from "./comparison.js";
import { device, pollReview, refreshSoon } from "./device.js";
import { byId, dateAndTime, duration, holdOffTaps, setText } from "./dom.js";
import { Picker } from "./picker.js";
import { load, trimmed, unload } from "./player.js";
import { showFirstRows } from "./rows.js";

const TITLES = { alarm: "An alarm", knock: "A hard knock", unknown: "Something unknown", unsure: "It was unsure", event: "An event" };
const COLOURS = { alarm: "bad", knock: "warn", unknown: "warn", unsure: "muted", event: "c0" };
const EMPTY = {
  off: ["History is off", "This device was set to keep no history, and so no clips."],
  none: ["Nothing to ask", "Moments that the device is unsure of will wait here."],
  gone: ["That clip is no longer a question", "It has its answer, which is among the lessons, or it has made way for a better one."],
};
const NOTICING_MS = 1500; // after the question has changed by itself
const picker = new Picker(byId("answers"), teach);
let shown = null; // the clip in question
let isHeld = false; // the owner has chosen or touched it
let isAnswering = false;

byId("question").onpointerdown = byId("question").onkeydown = () => (isHeld = true);
byId("next-question").onclick = () => choose(device.review.clips[0]);
byId("dismiss").onclick = dismiss;
byId("erase-clips").onclick = () =>
  ask({
    title: "Erase all clips?",
    text: "Lessons that were taught from clips stay.",
    verb: "Erase",
    onYes: () => perform("erase-clips", {}, () => "Erased every clip.").then(() => reopen(null)),
  });

export function enterReview() {
  if (!shown?.isAwaited) [shown, isHeld] = [null, false];
  else shown.isAwaited = false;
}

export function openClip(clip) {
  const isElsewhere = location.hash !== "#review";
  location.hash = "review";
  choose(clip, true);
  shown.isAwaited = isElsewhere;
}

export function showReview({ review, status }) {
  const { clips, keeping } = review;
  if (isAnswering) return;
  const alarm = clips.find((clip) => clip.reason === "alarm");
  if (!shown) choose(alarm ?? clips[0]);
  else if (alarm && shown.reason !== "alarm" && !isHeld) {
    choose(alarm);
    holdOffTaps(byId("question"), NOTICING_MS);
  }
  const current = status.history && clips.find((clip) => clip.id === shown?.id);
  const empty = !status.history ? "off" : shown ? "gone" : "none";
  byId("question").hidden = !current;
  byId("no-question").hidden = Boolean(current);
  EMPTY[empty].forEach((text, index) => setText(byId("no-question").children[index], text));
  byId("next-question").hidden = empty !== "gone";
  if (current) setText(byId("question-text"), describe(current));
  picker.showClasses();
  showFirstRows("clips", clips.filter((clip) => clip.id !== shown?.id), clipRow);
  showPrivacy(keeping);
}

function showPrivacy(keeping) {
  const kept = "Clips hold a few seconds of raw samples and thermal frames. They stay on the device, and anyone with this link can replay them.";
  setText(byId("privacy"), `${keeping ? "" : "No new clips are kept. "}${kept}`);
  setText(byId("keep-clips"), keeping ? "Stop keeping" : "Keep clips");
  byId("keep-clips").onclick = () => perform("keep-clips", { on: !keeping }, () => (keeping ? "It keeps no new clips." : "It keeps clips again."));
}

function clipRow(clip) {
  return { key: clip.id, title: TITLES[clip.reason], colour: COLOURS[clip.reason], detail: describe(clip), actions: { Open: () => openClip(clip) } };
}

function describe(clip) {
  const opinion = clip.reason === "event" ? `taken for “${clip.label}”` : `nearest to “${clip.label}”`;
  const seen = clip.count > 1 && `seen ${clip.count} times`;
  return [dateAndTime(clip.start), seen, clip.change ?? (clip.label && opinion)].filter(Boolean).join(" · ");
}

async function choose(clip, isChosen = false) {
  const own = (shown = clip ? { ...clip } : null);
  isHeld = isChosen;
  if (!own) return;
  const isAboutFault = ["alarm", "knock"].includes(clip.reason);
  setText(byId("question-title"), TITLES[clip.reason]);
  picker.reset(isAboutFault && device.live.watches ? { newName: "The fault’s name" } : {});
  unload(clip.seconds);
  byId("clip-comparison").replaceChildren();
  holdOffTaps(byId("question"));
  scrollTo(0, 0);
  try {
    const fetched = await read(`clips/${clip.id}`, { isSlow: true });
    if (shown !== own) return;
    load(fetched);
    if (isAboutFault) showComparison(byId("clip-comparison"), fetched.comparison, "then");
  } catch (error) {
    if (shown === own) picker.complain(error.message);
  }
}

// After an undo the same clip is asked about again, and no other.
async function reopen(clip) {
  await pollReview();
  choose(clip, true);
}

function teach(label, isNew) {
  const [clip, span] = [shown, trimmed()];
  const { shortest_s: shortest } = device.live;
  const isWhole = span[1] - span[0] > clip.seconds - 1e-3;
  if (!isWhole && span[1] - span[0] < shortest) return picker.complain(`The trimmed part is too short. Leave at least ${duration(shortest)}.`);
  const body = { label, new: isNew, clip: clip.id, ...(isWhole ? {} : { span }) };
  answer(async () => announceLesson(await change("teach", body), () => reopen(clip)));
}

function dismiss() {
  const clip = shown;
  const restore = () => perform("dismiss", { id: clip.id, undo: true }, () => "The clip is back.").then(() => reopen(clip));
  answer(async () => {
    await change("dismiss", { id: clip.id });
    toast("Dismissed. It will not ask about its like for a day.", restore);
  });
}

// The question stays out of reach until the next one has taken its place.
async function answer(send) {
  byId("question").inert = isAnswering = isHeld = true;
  try {
    await send();
    const { id } = shown;
    await pollReview();
    device.review.clips = device.review.clips.filter((clip) => clip.id !== id);
    shown = null;
  } catch (error) {
    picker.complain(error.message);
  }
  byId("question").inert = isAnswering = false;
  showReview(device);
  byId("question").tabIndex = -1;
  byId("question").focus({ preventScroll: true });
  refreshSoon();
}
