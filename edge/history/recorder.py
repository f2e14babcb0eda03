"""Writes a running service's history. It is only a listener, so it can hold up no window."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from edge.device.device import Device
from edge.engine.results import Knock, Output, Span, Window
from edge.history.appraisal import features_of
from edge.history.archive import Archive, new_clip_id
from edge.history.clips import Clip
from edge.history.database import HistoryError
from edge.history.entries import Present
from edge.history.moments import Chooser, Moment
from edge.history.questions import Circumstances
from edge.history.trend import sum_hours
from edge.history.writer import LogWriter
from edge.model.learner import Snapshot
from edge.protocol.base import Router
from edge.protocol.history import Entries, Erase, Erased, History, HistoryStatus, Review
from edge.service.clock import Clock
from edge.service.service import Service
from edge.signals.grid import EDGE
from edge.signals.signal import Signals, joined

WRITE_EVERY_S, TIDY_EVERY_S = 45.0, 900.0
CLIP_BYTES_A_DAY = 10_000_000  # so many may be saved up, too
SAVED_FOR_THE_STRANGE = 4_000_000  # events and unsure moments leave this much of that
MAX_CLIP_VALUES = 250_000  # a longer clip is shortened, but never to less than a window
_log = logging.getLogger(__name__)


class Recorder:
    """The listener that keeps the history. It answers requests on any thread."""

    def __init__(
        self,
        device: Device,
        between: Callable[[float, float], Signals],
        under_way: Callable[[], Sequence[Span]],
        limit_bytes: int,
        clock: Clock,
        alarm_sensitivity: float = 1.0,
    ) -> None:
        self._device, self._between, self._under_way = device, between, under_way
        self._limit_bytes, self._clock = limit_bytes, clock
        self._archive, self._writer = Archive(device, alarm_sensitivity), LogWriter()
        self._turn = threading.RLock()
        self._chooser: Chooser | None = None
        self._problems: dict[str, str] = {}  # by file
        self._written_at = self._tidied_at = self._erased_at = -math.inf
        self._allowance, self._allowed_at = float(CLIP_BYTES_A_DAY), 0.0

    def hear(self, results: Sequence[Output]) -> None:
        with self._turn:
            self._writer.resume(self._under_way())
            if times := [result.time for result in results if isinstance(result, Window)]:
                self._writer.arrivals.note(
                    times[-1], self._clock.elapsed()
                )  # the rest came earlier
        for result in results:
            self._add(result)
        now = self._clock.elapsed()
        is_urgent = any(result.type in ("alarm", "outage") for result in results)
        if is_urgent or now - self._written_at >= WRITE_EVERY_S:
            self._write()
        if now - self._tidied_at >= TIDY_EVERY_S:
            self._tidy()

    def close(self) -> None:
        self._write()
        if self._chooser and (model := self._device.view.model):
            self._keep(self._chooser.close(), model)
        self._tidy()
        self._archive.close()

    def add_handlers(self, router: Router) -> None:
        """Have a router send the history's requests here."""
        self._archive.add_handlers(router)
        router.add(History, self._history)
        router.add(
            Review,
            lambda asked: replace(self._archive.review(asked), problem=self.status().problem),
        )
        router.add(Erase, self._erase)

    def status(self) -> HistoryStatus:
        """Give the history's part of the status."""
        problem = next(iter(dict(self._problems).values()), None)
        return HistoryStatus(self._archive.keeps_clips, problem, self._archive.loss)

    def _history(self, request: History) -> Iterator[Entries]:
        with self._turn:
            self._write()
            present = Present(self._clock.elapsed(), self._writer.under_way())
        for part in self._archive.history(request, present):
            yield replace(part, problem=self.status().problem)

    def _erase(self, request: Erase) -> Erased:
        with self._turn:
            if request.log:
                self._writer.forget()
        with self._archive.questions.turn:
            self._erased_at = self._clock.elapsed()
            return self._archive.erase(request)

    def _add(self, result: Output) -> None:
        if result.type == "notice":
            return
        model, moments = self._device.view.model, []
        with self._turn:
            if isinstance(result, Knock):
                self._writer.add_knock(result, self._clock.elapsed())
            elif not isinstance(result, Window):
                self._writer.add_span(result, self._clock.elapsed())
            if model is None:
                return
            spec = model.manifest.contract.window
            if self._chooser is None or self._chooser.window != spec:
                self._chooser = Chooser(spec)
            if isinstance(result, Window):
                self._writer.add_window(result, spec.hop_s, self._clock.elapsed())
                moments = self._chooser.add_window(result)
            elif isinstance(result, Knock):
                moments = [
                    Moment(
                        "knock", result.start, result.end, change=result.change, began=result.start
                    )
                ]
            elif result.type == "outage":
                moments = self._chooser.close()
            elif result.type != "event" or len(model.classes) > 1:  # or there is nothing to ask
                moments = self._chooser.add_span(result)
        self._keep(moments, model)

    def _write(self) -> None:
        with self._turn, self._noting("log"):
            self._written_at = now = self._clock.elapsed()
            rows = self._writer.unwritten(now, self._under_way())
            self._archive.log.write(rows, now, self._clock.dating(), self._limit_bytes // 2)
            self._writer.mark_written()

    def _tidy(self) -> None:
        self._tidied_at = self._clock.elapsed()
        with self._noting("clips"):
            self._archive.questions.tidy(time.time())
        with self._noting("hours"):
            sum_hours(self._archive.log)

    def _keep(self, moments: list[Moment], model: Snapshot) -> None:
        archive = self._archive
        for moment in moments:
            with archive.questions.turn, self._noting("clips"):
                # Nothing that was sensed before an erase may be stored after it.
                is_new = self._writer.arrivals.elapsed_at(moment.start) > self._erased_at
                if is_new and archive.keeps_clips and (signals := self._samples(moment, model)):
                    clip, given = self._clip(moment, signals), self._circumstances(moment, model)
                    self._allowance -= archive.questions.offer(clip, signals, given)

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
        run = self._archive.log.run_key
        return Clip(
            id=new_clip_id(),
            reason=moment.reason,
            seconds=round(max(signal.seconds for signal in signals.values()), 3),
            run=run,
            start=self._writer.arrivals.elapsed_at(moment.start),
            label=moment.label,
            change=moment.change,
            stretch=None if moment.began is None else (run, moment.began),
        )

    def _circumstances(self, moment: Moment, model: Snapshot) -> Circumstances:
        now = self._clock.elapsed()
        earned = CLIP_BYTES_A_DAY * (now - self._allowed_at) / 86_400
        self._allowance, self._allowed_at = min(CLIP_BYTES_A_DAY, self._allowance + earned), now
        allowance = self._allowance - (SAVED_FOR_THE_STRANGE if moment.began is None else 0)
        answered = self._archive.answered()
        return Circumstances(model, answered, time.time(), self._limit_bytes // 2, allowance)

    @contextmanager
    def _noting(self, part: str) -> Iterator[None]:
        """A file that fails is reported once, and tried again next time."""
        try:
            yield
        except HistoryError as error:
            if self._problems.get(part) != str(error):
                _log.warning("History is not being kept. %s", error)
            self._problems[part] = str(error)
        else:
            self._problems.pop(part, None)


@contextmanager
def recording(service: Service, limit_mb: int) -> Iterator[None]:
    """Keep the service's history. Leave this once the service has ended what was under way."""
    recorder = Recorder(
        service.device,
        service.between,
        lambda: service.feed.spans,
        limit_mb * 1_000_000,
        service.clock,
        service.tuning.alarm_sensitivity,
    )
    recorder.add_handlers(service.router)
    service.reporters["history"] = recorder.status
    with service.feed.attach("history", recorder):
        yield
