"""Writes a running service's history. It is only a listener, so it can hold up no window."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from edge.contract import WindowSpec
from edge.device.device import Device
from edge.engine.results import Result, Window
from edge.history.appraisal import features_of
from edge.history.archive import Archive, Present, new_clip_id
from edge.history.clips import Clip
from edge.history.database import DamagedHistoryError, HistoryError
from edge.history.diary import LogWriter, Span, UnknownStretches
from edge.history.moments import Chooser, Moment
from edge.history.questions import Circumstances
from edge.model.learner import Snapshot
from edge.protocol.base import Router
from edge.protocol.history import Entries, Erase, Erased, History, HistoryStatus, Review
from edge.service.clock import Clock
from edge.signals.grid import EDGE
from edge.signals.signal import Signals, joined

if TYPE_CHECKING:
    from edge.service.service import Service

WRITE_EVERY_S, COUNT_EVERY_S = 45.0, 900.0
CLIP_BYTES_A_DAY = 10_000_000  # so many may be saved up, too
SAVED_FOR_THE_STRANGE = 4_000_000  # events and unsure moments leave this much of that
MAX_CLIP_VALUES = 250_000  # a longer clip is shortened, but never to less than a window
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
        self._clock, self._archive, self._writer = clock or Clock(), Archive(device), LogWriter()
        self._turn = threading.RLock()
        self._watching: tuple[WindowSpec, UnknownStretches, Chooser] | None = None
        self._problems: dict[str, str] = {}  # by file
        self._written_at, self._counted_at = -math.inf, 0.0
        self._allowance, self._allowed_at = float(CLIP_BYTES_A_DAY), 0.0

    def hear(self, results: Sequence[Result]) -> None:
        """Note the results, and write what is due."""
        for result in results:
            self._add(result)
        self._write_if_due()

    def _add(self, result: Result) -> None:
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

    def _write_if_due(self) -> None:
        now = self._clock.elapsed()
        if now - self._written_at >= WRITE_EVERY_S:
            self._write()
        if now - self._counted_at >= COUNT_EVERY_S:
            self._counted_at = now
            with self._noting("clips"):
                self._archive.questions.save_counts()

    def close(self) -> None:
        with self._turn:
            moments = self._finish()
        self._write()
        if model := self._device.view.model:
            self._keep(moments, model)
        with closing(self._archive), self._noting("clips"):
            self._archive.questions.save_counts()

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
        return HistoryStatus(self._archive.keeps_clips, problem)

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
        return self._archive.erase(request)

    def _add_window(
        self,
        window: Window,
        now: float,
        spec: WindowSpec,
        stretches: UnknownStretches,
        chooser: Chooser,
    ) -> list[Moment]:
        self._writer.add_window(window, spec.hop_s, now)
        moments = [x for span in stretches.feed(window) for x in self._add_span(span, now)]
        return moments + chooser.add_window(window)

    def _add_span(self, span: Span, now: float) -> list[Moment]:
        self._writer.add_span(span, now)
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
            entries = self._writer.unwritten(now)
            self._archive.log.write(entries, now, self._clock.dating(), self._limit_bytes // 2)
            self._writer.mark_written()

    def _keep(self, moments: list[Moment], model: Snapshot) -> None:
        archive = self._archive
        for moment in moments:
            with archive.questions.turn, self._noting("clips"):
                if archive.keeps_clips and (signals := self._samples(moment, model)):
                    clip, occasion = self._clip(moment, signals), self._occasion(moment, model)
                    self._allowance -= archive.questions.offer(clip, signals, occasion)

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

    def _occasion(self, moment: Moment, model: Snapshot) -> Circumstances:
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
    recorder.add_handlers(service.router)
    service.reporters["history"] = recorder.status
    with service.feed.attach("history", recorder):
        yield
