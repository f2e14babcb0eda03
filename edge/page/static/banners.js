// What must be seen on every screen: the alarm with its three answers, and the device's own troubles.

import { perform } from "./changes.js";
import { device } from "./device.js";
import { byId, duration, holdOffTaps, setText, showList } from "./dom.js";
import { openClip } from "./review.js";
import { teachAlarmAsFault, teachAlarmAsNormal } from "./teach.js";

const LEVELS = { warning: "Warning", danger: "Danger" };
let isReopened = false;

byId("alarm-normal").onclick = () => answer(teachAlarmAsNormal);
byId("alarm-fault").onclick = () => answer(teachAlarmAsFault);
byId("alarm-reopen").onclick = () => (isReopened = true);
byId("alarm-seen").onclick = () => {
  isReopened = false;
  perform("seen", { level: device.live.alarm.level }, ({ seen }) => (seen ? "Marked as seen. It goes on watching, and says if it gets worse." : "The alarm has just changed. Look again."));
};

export function showBanners({ status, live }) {
  showAlarm(live);
  showList(byId("problems"), [...new Set(problemsOf(status, live).filter(Boolean))], { template: () => "item", key: (text) => text, update: setText });
}

function showAlarm({ alarm, alarm_seen: isSeen, now }) {
  const isFolded = isSeen && !isReopened;
  if (byId("alarm").hidden !== !alarm || byId("alarm-answers").hidden !== isFolded) holdOffTaps(document.body); // all below it moves
  byId("alarm").hidden = !alarm;
  byId("alarm-answers").hidden = isFolded;
  byId("alarm-reopen").hidden = !isFolded;
  if (!alarm) return;
  byId("alarm").className = alarm.level;
  setText(byId("alarm-title"), `${LEVELS[alarm.level]}${alarm.label ? ` (${alarm.label})` : ""}:`);
  const age = Math.max(0, (now ?? 0) - alarm.start);
  setText(byId("alarm-text"), `${alarm.change}${age < 120 ? "" : `, for ${duration(age)}`}.${isSeen ? " Seen." : ""}`);
}

// If the fault comes and goes, the last seconds may be free of it. Its clip is not.
function answer(teachLast) {
  const { latest } = device.live;
  const clip = device.review.clips.find((each) => each.reason === "alarm");
  if (clip && !(latest?.anomaly > 1 || latest?.slow_anomaly > 1)) openClip(clip);
  else teachLast();
}

function problemsOf(status, live) {
  const unwatched = Object.keys(live.condition.unwatched);
  return [
    (live.latest || live.alarm) && unwatched.length > 0 && `It is not watching ${unwatched.join(" or ")}. See Sensors, on the Now screen.`,
    cardWarning(status.card),
    status.outbox_problem,
    ...status.actions.map((action) => action.problem && `${action.name}: ${action.problem}`),
    status.fleet?.problem && `The broker: ${status.fleet.problem}`,
    status.history?.problem && "The device cannot write its history. Its card may be full or failing.",
    status.history?.loss,
  ];
}

function cardWarning({ read_only: isReadOnly, repairs, lost }) {
  const advice = "Back up its lessons from your computer, and replace the card.";
  if (lost.length) return `The device’s card is failing, and has lost lessons (${lost.length}). ${advice}`;
  if (isReadOnly) return `The device’s card has turned read-only, so it cannot be taught. ${advice}`;
  return repairs ? `The device repaired damage on its card, and lost nothing. ${advice}` : "";
}
