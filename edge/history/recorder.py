"""Writes a running service's history. It is only a listener, so it can hold up no window."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from edge.contract import WindowSpec
from edge.device.device import Device
from edge.engine.results import Notice, Result, Window
from edge.history.appraisal import features_of
from edge.history.clips import Clip
from edge.history.clock import Clock
from edge.history.database import DamagedHistoryError, HistoryError
from edge.history.diary import LogWriter, Span, UnknownStretches
from edge.history.moments import Chooser, Moment
from edge.history.questions import Circumstances
from edge.history.requests import Archive, Present, new_clip_id
from edge.model.learner import Snapshot
from edge.service.protocol import Erase, History, Reply, Request, Review
from edge.service.threads import supervised
from edge.signals.grid import EDGE
from edge.signals.signal import Signals, joined

if TYPE_CHECKING:
    from edge.service.service import Service

WRITE_EVERY_S, COUNT_EVERY_S = 45.0, 900.0
CLIP_BYTES_A_DAY = 10_000_000  # so many may be saved up, too
SAVED_FOR_THE_STRANGE = 4_000_000  # events and unsure moments leave this much of that
MAX_CLIP_VALUES = 250_000  # a longer clip is shortened, but never to less than a window
WAKE_S, STOP_WAIT_S = 0.5, 10.0
_log = logging.getLogger(__name__)


class Recorder:
    """Takes results on one thread, and answers requests on any."""

    def __init__(
        self,
        device: Device,
        between: Callable[[float, float], Signals],
        limit_bytes: int,
        clock: Clock | None = None,
    ) -> None:
        self._device, self._between, self._limit_bytes = device, between, limit_bytes
        self._clock, self._memory, self._diary = clock or Clock(), Archive(device), LogWriter()
        self._turn = threading.RLock()
        self._watching: tuple[WindowSpec, UnknownStretches, Chooser] | None = None
        self._problems: dict[str, str] = {}  # by file
        self._written_at, self._counted_at = -math.inf, 0.0
        self._allowance, self._allowed_at = float(CLIP_BYTES_A_DAY), 0.0

    def add(self, result: Result) -> None:
        if result.type == "notice" or (model := self._device.view.model) is None:
            return
        with self._turn:
            now, spec = self._clock.elapsed(), model.manifest.contract.window
            moments = self._finish() if self._watching and self._watching[0] != spec else []
            self._watching = self._watching or (spec, UnknownStretches(spec), Chooser(spec))
            if isinstance(result, Window):
                moments += self._add_window(result, now, *self._watching)
            else:
                if result.type == "outage" and result.phase == "start":
                    moments += self._finish()
                moments += self._add_span(result, now)
        self._keep(moments, model)

    def write_if_due(self) -> None:
        now = self._clock.elapsed()
        if now - self._written_at >= WRITE_EVERY_S:
            self._write()
        if now - self._counted_at >= COUNT_EVERY_S:
            self._counted_at = now
            with self._noting("clips"):
                self._memory.questions.save_counts()

    def close(self) -> None:
        with self._turn:
            moments = self._finish()
        self._write()
        if model := self._device.view.model:
            self._keep(moments, model)
        with closing(self._memory), self._noting("clips"):
            self._memory.questions.save_counts()

    def answer(self, request: Request) -> Iterator[Reply]:
        with self._turn:
            if isinstance(request, History):
                self._write()
            if isinstance(request, Erase) and request.log:
                self._diary.forget()
            present = Present(self._clock.elapsed(), self._diary.under_way())
        for reply in self._memory.answer(request, present):
            tells = isinstance(request, History | Review)
            yield reply | {"problem": self.status()["problem"]} if tells else reply

    def status(self) -> Reply:
        problem = next(iter(dict(self._problems).values()), None)
        return {"clips": self._memory.keeps_clips, "problem": problem}

    def _add_window(
        self,
        window: Window,
        now: float,
        spec: WindowSpec,
        stretches: UnknownStretches,
        chooser: Chooser,
    ) -> list[Moment]:
        self._diary.add_window(window, spec.hop_s, now)
        moments = [x for span in stretches.feed(window) for x in self._add_span(span, now)]
        return moments + chooser.add_window(window)

    def _add_span(self, span: Span, now: float) -> list[Moment]:
        self._diary.add_span(span, now)
        return self._watching[2].add_span(span) if self._watching and span.type != "outage" else []

    def _finish(self) -> list[Moment]:
        """End what was waiting for more windows, since none will come."""
        if self._watching is None:
            return []
        _, stretches, chooser = self._watching
        now = self._clock.elapsed()
        moments = [x for span in stretches.close() for x in self._add_span(span, now)]
        self._watching = None
        return moments + chooser.close()

    def _write(self) -> None:
        with self._turn, self._noting("log"):
            self._written_at = now = self._clock.elapsed()
            entries = self._diary.unwritten(now)
            self._memory.log.write(entries, now, self._clock.dating(), self._limit_bytes // 2)
            self._diary.mark_written()

    def _keep(self, moments: list[Moment], model: Snapshot) -> None:
        memory = self._memory
        for moment in moments:
            with memory.questions.turn, self._noting("clips"):
                if memory.keeps_clips and (signals := self._samples(moment, model)):
                    clip, occasion = self._clip(moment, signals), self._occasion(moment, model)
                    self._allowance -= memory.questions.offer(clip, signals, occasion)

    def _samples(self, moment: Moment, model: Snapshot) -> Signals:
        contract, length = model.manifest.contract, moment.end - moment.start
        edge = EDGE / max(spec.rate_hz or 1000.0 for spec in contract.sensors)
        signals = self._between(moment.start - edge, moment.end - edge)
        values = sum(signal.values.size for signal in signals.values())
        if values > MAX_CLIP_VALUES:
            kept = max(length * MAX_CLIP_VALUES / values, 1.25 * contract.window.seconds)
            cut = max(0.0, length - kept) / 2
            signals = {
                n: x.between(moment.start + cut, moment.end - cut) for n, x in signals.items()
            }
        if contract.window.kind == "take" and not features_of(signals, model):  # too mixed to teach
            start = moment.start + (length - contract.window.seconds) / 2
            signals = self._between(start - edge, start + contract.window.seconds - edge)
        return joined([signals])

    def _clip(self, moment: Moment, signals: Signals) -> Clip:
        run = self._memory.log.run_key
        return Clip(
            id=new_clip_id(),
            reason=moment.reason,
            seconds=round(max(signal.seconds for signal in signals.values()), 3),
            run=run,
            start=self._diary.arrivals.elapsed_at(moment.start),
            label=moment.label,
            change=moment.change,
            stretch=None if moment.began is None else (run, moment.began),
        )

    def _occasion(self, moment: Moment, model: Snapshot) -> Circumstances:
        now = self._clock.elapsed()
        earned = CLIP_BYTES_A_DAY * (now - self._allowed_at) / 86_400
        self._allowance, self._allowed_at = min(CLIP_BYTES_A_DAY, self._allowance + earned), now
        allowance = self._allowance - (SAVED_FOR_THE_STRANGE if moment.began is None else 0)
        answered = self._memory.answered()
        return Circumstances(model, answered, time.time(), self._limit_bytes // 2, allowance)

    @contextmanager
    def _noting(self, part: str) -> Iterator[None]:
        """A file that fails is reported once, and tried again next time."""
        try:
            yield
        except DamagedHistoryError:
            _log.warning("The history's %s file was damaged, so a new one is started.", part)
        except HistoryError as error:
            if self._problems.get(part) != str(error):
                _log.warning("History is not being kept. %s", error)
            self._problems[part] = str(error)
        else:
            self._problems.pop(part, None)


@contextmanager
def recording(service: "Service", limit_mb: int) -> Iterator[None]:
    """Keep the service's history. Leave this once the service has ended what was under way."""
    recorder = Recorder(service.device, service.between, limit_mb * 1_000_000)
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set():
            recorder.write_if_due()
            if result := listener.get(WAKE_S):
                recorder.add(result)
        for result in listener.drain():
            recorder.add(result)
        recorder.close()

    with service.feed.listen() as listener:
        service.history, service.reporters["history"] = recorder.answer, recorder.status
        thread = supervised("history", work, stop)
        try:
            yield
        finally:
            stop.set()
            listener.offer(Notice("The service has stopped."))  # which ends the wait
            thread.join(STOP_WAIT_S)
