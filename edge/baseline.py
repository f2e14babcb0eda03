"""Learns what is normal from a device's own stream, for a time that its owner chose.

The stream is cut into short stretches. Some are kept at even steps through that time, and so is
each that the model finds strange, with the one after it. They are one set of lessons, so the limits
that follow from them are exact, and one undo takes them back. Afterwards nothing more is learned.
"""

import math
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import msgspec
import numpy as np
from msgspec import Struct

from edge.contract import Contract
from edge.device.device import Device
from edge.device.folder import StoreError
from edge.engine.engine import Engine
from edge.engine.results import Notice, Output, Window
from edge.model.lesson import Lesson
from edge.model.manifest import NORMAL
from edge.protocol.baseline import BaselineStatus, EndBaseline, StartBaseline
from edge.service.service import Service
from edge.signals.signal import Signals, joined
from edge.starters import LEFT_OUT, STARTER
from edge.starters.parts import latest_signals
from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.layout import UNSPECIFIED

SHORTEST_S, LONGEST_S = 60.0, 90 * 86_400.0
FEWEST_LESSONS, EVEN_LESSONS, MOST_NEW_LESSONS = 8, 32, 64
STRETCH_S, STRETCH_VALUES = 10.0, 40_000  # a lesson has at most so much, or else one window
PAUSE_S = 60.0  # a longer one ends a stretch
NEW_SCORE, NEW_SHARE = 0.8, 1 / 3  # a stretch is kept if this share of its windows scores so high
EARLY_SHARE, DOUBLING_LESSONS = 0.25, 4  # see ``Progress.bar``
SETTLED_SHARE = 0.25  # of its time, without anything new
SAVES = 100  # so a power cut costs a hundredth of its time
FACT = "baseline"


class Progress(Struct):
    """All that a baseline keeps beside its lessons. Times are in seconds of its own."""

    id: str
    seconds: float
    replaces: str | None  # the set of the baseline before it
    version: int = 1
    learning: bool = True
    done_s: float = 0.0
    new_at_s: float = 0.0
    longest_pause_s: float = PAUSE_S
    even_lessons: int = 0
    new_lessons: int = 0

    @property
    def lessons(self) -> int:
        """How many it has taught."""
        return self.even_lessons + self.new_lessons

    @property
    def is_settled(self) -> bool:
        """Whether it has stopped meeting anything new."""
        is_quiet = self.done_s - self.new_at_s >= SETTLED_SHARE * self.seconds
        return is_quiet and self.lessons >= FEWEST_LESSONS

    @property
    def is_due(self) -> bool:
        """Whether the next of the evenly spaced lessons is due."""
        due_s = self.even_lessons / EVEN_LESSONS * self.seconds
        return self.even_lessons < EVEN_LESSONS and self.done_s >= due_s

    @property
    def bar(self) -> float:
        """The score that earns a lesson. It rises if they are used too fast, to save some."""
        allowed = np.interp(self.done_s, [0, self.seconds], [EARLY_SHARE, 1]) * MOST_NEW_LESSONS
        excess = max(0.0, self.new_lessons - float(allowed))
        is_full = self.new_lessons >= MOST_NEW_LESSONS
        return math.inf if is_full else NEW_SCORE * math.exp2(excess / DOUBLING_LESSONS)

    def count(self, step_s: float) -> None:
        """Count the time since the last window. A pause counts only if the sensor has such."""
        self.done_s += min(step_s, self.longest_pause_s)
        self.longest_pause_s = max(step_s, self.longest_pause_s)


@dataclass
class _Stretch:
    """Consecutive windows without a fault, and their samples."""

    start: float  # both are ends of windows
    end: float = 0.0
    scores: list[float] = field(default_factory=list)
    parts: list[Signals] = field(default_factory=list)
    taken_to: dict[str, float] = field(default_factory=dict)  # by sensor
    seconds: float = 0.0  # of samples


class Baseline:
    """The listener that runs a device's baselines. Safe from any thread."""

    def __init__(
        self,
        device: Device,
        engine: Engine,
        engine_lock: threading.RLock,
        publish: Callable[[Sequence[Output]], None],
    ) -> None:
        self._device, self._engine, self._engine_lock = device, engine, engine_lock
        self._publish, self._lock = publish, threading.Lock()
        self._progress = msgspec.json.decode(device.fact(FACT) or "null", type=Progress | None)
        self._stretch: _Stretch | None = None
        self._heard_to: float | None = None  # in stream time
        self._judged_to = -math.inf
        self._saved_s, self._wants_twin = 0.0, False
        self._problem: str | None = None
        engine.is_learning = bool(self._progress and self._progress.learning)

    def start(self, request: StartBaseline) -> BaselineStatus:
        """Begin a baseline, with a starter if the device has no model."""
        if not SHORTEST_S <= request.seconds <= LONGEST_S:
            raise UsageError("A baseline lasts from 1 minute to 90 days.")
        with self._lock:
            if self._progress and self._progress.learning:
                raise FieldelmError(
                    "A baseline is running already. See it with 'fieldelm baseline', and end it "
                    "with 'fieldelm baseline --end'.",
                    "baseline_running",
                )
            if self._device.view.model is None:
                with self._engine_lock:
                    signals = latest_signals(self._engine.inputs.sensors.values())
                self._device.take_starter(signals)
            if (model := self._device.view.model) and not model.normal:
                raise FieldelmError("This model is too old to have alarms. Train it again.")
            earlier = self.status()
            window_s = model.manifest.contract.window.seconds if model else 0.0
            seconds = max(request.seconds, FEWEST_LESSONS * window_s)
            progress = Progress(str(uuid.uuid4()), seconds, earlier.id if earlier else None)
            self._save(progress)
            self._stretch = self._heard_to = self._problem = None
            self._progress, self._engine.is_learning = progress, True
            return self._status(progress)

    def end(self, _: EndBaseline) -> BaselineStatus:
        """End the baseline before its time."""
        with self._lock:
            if not (progress := self._progress) or not progress.learning:
                raise FieldelmError("No baseline is running.", "no_baseline")
            if 0 < self._standing(progress) < FEWEST_LESSONS:
                self._device.undo(progress.id)
            self._finish(progress)
            return self._status(progress)

    def status(self) -> BaselineStatus | None:
        """Report on the baseline that is running, or else on the one that is in force."""
        progress = self._progress
        if progress and (progress.learning or self._standing(progress)):
            return self._status(progress)
        # One that came back by an undo, or from a backup, has only its lessons.
        sets = [lesson.set_id for lesson in self._device.view.lessons if lesson.set_id]
        return self._status(Progress(sets[-1], 0.0, None, learning=False)) if sets else None

    def hear(self, results: Sequence[Output]) -> None:
        """Learn from the windows, if a baseline is running."""
        with self._lock:
            if not (progress := self._progress) or not progress.learning:
                return
            model, was_settled = self._device.view.model, progress.is_settled
            if not model or progress.id in self._device.view.records.undone:
                self._finish(progress)
                return
            for window in (x for x in results if x.type == "window"):
                self._add(progress, window, model.manifest.contract)
                if progress.done_s >= progress.seconds and progress.lessons >= FEWEST_LESSONS:
                    self._finish(progress)
                    return
            if progress.is_settled and not was_settled:
                self._tell("It has stopped meeting anything new, and goes on until its time is up.")
            if progress.done_s - self._saved_s >= max(PAUSE_S, progress.seconds / SAVES):
                self._try_to_save(progress)

    def close(self) -> None:
        """Keep the progress for the next start."""
        with self._lock:
            if self._progress and self._progress.learning:
                self._try_to_save(self._progress)

    def _add(self, progress: Progress, window: Window, contract: Contract) -> None:
        step_s = contract.window.hop_s if self._heard_to is None else window.time - self._heard_to
        self._heard_to = window.time
        if self._stretch and window.time - self._stretch.start > PAUSE_S:
            self._judge(progress, self._stretch)
        if window.faults:
            self._stretch = None
            self._problem = f"It waits, as a sensor has a fault: {', '.join(window.faults)}."
            return
        progress.count(step_s)
        if window.time - contract.window.seconds < self._judged_to - contract.window.hop_s / 2:
            return  # lessons share no samples, as each is held against the others
        stretch = self._stretch = self._stretch or _Stretch(window.time)
        stretch.seconds += min(step_s if stretch.scores else math.inf, contract.window.seconds)
        stretch.end = window.time
        stretch.scores.append(_score(window))
        stretch.parts.append(self._new_samples(stretch, window.time, contract))
        if stretch.seconds >= _stretch_s(contract, progress.seconds):
            self._judge(progress, stretch)

    def _new_samples(self, stretch: _Stretch, end: float, contract: Contract) -> Signals:
        """A window's samples that the stretch lacks, with a slow sensor's reading before it."""
        part = {}
        for spec in contract.sensors:
            period_s = 1 / (spec.rate_hz or 1)
            start = end - contract.window.seconds - period_s
            start = max(start, stretch.taken_to.get(spec.name, start))
            with self._engine_lock:
                sensor = self._engine.inputs.sensors.get(spec.name)
                if sensor and len(signal := sensor.buffer.between(start, end + period_s / 2)):
                    part[spec.name] = signal
                    stretch.taken_to[spec.name] = float(signal.times[-1]) + 1e-7
        return part

    def _judge(self, progress: Progress, stretch: _Stretch) -> None:
        """Teach a finished stretch, if it is due or new."""
        score = float(np.quantile(stretch.scores, 1 - NEW_SHARE, method="higher"))
        self._stretch, self._problem, self._judged_to = None, None, stretch.end
        if score > 1:
            progress.new_at_s = progress.done_s
        is_new, is_due = score > progress.bar, progress.is_due
        is_twin = self._wants_twin and progress.new_lessons < MOST_NEW_LESSONS
        if not (is_due or is_new or is_twin or progress.lessons < FEWEST_LESSONS):
            return
        try:
            lesson = Lesson.of(NORMAL, joined(stretch.parts))
            replaces = None if progress.lessons else progress.replaces
            self._device.add_to_set(progress.id, [lesson], replaces=replaces)
        except FieldelmError as error:
            self._problem = f"It could not keep a lesson. {error}"
            return
        progress.even_lessons += is_due
        progress.new_lessons += not is_due
        self._wants_twin = is_new and not is_twin  # a limit is set by how two of a kind differ
        self._try_to_save(progress)

    def _finish(self, progress: Progress) -> None:
        progress.learning = self._engine.is_learning = False
        self._stretch = self._problem = None
        self._try_to_save(progress)
        if not self._standing(progress):
            self._device.drop_unused_starter()
            self._tell("It has ended, and nothing of it is kept.")
        elif progress.is_settled:
            self._tell("It has ended, and the device now watches.")
        else:
            self._tell(
                "It has ended, and the device now watches. It was still meeting new things, so "
                "run a longer one if you get false alarms."
            )

    def _status(self, progress: Progress) -> BaselineStatus:
        manifest = model.manifest if (model := self._device.view.model) else None
        problems = [*(manifest.training.get(LEFT_OUT, []) if manifest else []), self._problem]
        if progress.learning and manifest and manifest.method == STARTER:
            problems += [
                f"{spec.name} states no unit, so there is no vibration in mm/s. To have it, undo "
                "the baseline, and name the sensor with unit=g or unit=m/s2."
                for spec in manifest.contract.sensors
                if spec.unit == UNSPECIFIED and "ax" in spec.channels
            ]
        if progress.learning and progress.done_s > progress.seconds:
            problems.append(
                f"Its time is up, but it goes on until it has {FEWEST_LESSONS} lessons."
            )
        return BaselineStatus(
            id=progress.id,
            learning=progress.learning,
            seconds=progress.seconds,
            done_s=round(progress.done_s, 1),
            quiet_s=round(progress.done_s - progress.new_at_s, 1),
            settled=progress.is_settled,
            lessons=self._standing(progress),
            sensors=[spec.name for spec in manifest.contract.sensors] if manifest else [],
            problems=list(filter(None, problems)),
        )

    def _standing(self, progress: Progress) -> int:
        return sum(lesson.set_id == progress.id for lesson in self._device.view.lessons)

    def _save(self, progress: Progress) -> None:
        self._saved_s = progress.done_s
        self._device.set_fact(FACT, msgspec.json.encode(progress).decode())

    def _try_to_save(self, progress: Progress) -> None:
        with suppress(StoreError):  # the status tells of a card that cannot be written
            self._save(progress)

    def _tell(self, message: str) -> None:
        self._publish([Notice(message, heading="Baseline")])


@contextmanager
def running_baselines(service: Service) -> Iterator[None]:
    """Let a service run baselines, and go on with one that a restart broke off."""
    pump = service.pump
    baseline = Baseline(service.device, pump.engine, pump.lock, service.feed.publish)
    service.router.add(StartBaseline, baseline.start)
    service.router.add(EndBaseline, baseline.end)
    service.reporters["baseline"] = baseline.status
    with service.feed.attach("baseline", baseline, lambda: 1 if pump.engine.is_learning else None):
        yield


def _score(window: Window) -> float:
    return math.inf if window.anomaly is None else max(window.anomaly, window.slow_anomaly or 0)


def _stretch_s(contract: Contract, baseline_s: float) -> float:
    """Fast sensors and short baselines have shorter lessons."""
    if contract.window.kind == "take":
        return contract.window.seconds
    values = sum(len(spec.recorded_channels) * (spec.rate_hz or 1) for spec in contract.sensors)
    return min(STRETCH_S, STRETCH_VALUES / values, baseline_s / (1.5 * FEWEST_LESSONS))
