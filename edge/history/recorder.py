"""Writes a running service's history. It is only a listener, so it can hold up no window."""

import logging
import math
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from edge.device.device import Device
from edge.engine.results import Output, Span
from edge.history.appraisal import features_of
from edge.history.archive import Archive
from edge.history.clips import Clip
from edge.history.database import HistoryError
from edge.history.moments import Chooser, Moment
from edge.history.questions import new_clip_id
from edge.history.trend import sum_hours
from edge.history.writer import LogWriter
from edge.inputs.buffer import KEPT_VALUES
from edge.model.learner import Snapshot
from edge.protocol.history import Entries, Erase, Erased, History
from edge.service.clock import Clock
from edge.service.feed import TICK_S
from edge.service.service import Service
from edge.signals.grid import EDGE
from edge.signals.signal import Signals, joined

WRITE_EVERY_S, TIDY_EVERY_S = 45.0, 900.0
SLOW_TICK_S, ROOMY_S = 3.0, 60.0  # windows may wait so long, if each sensor's buffer holds so much
CLIP_BYTES_A_DAY = 10_000_000  # so many may be saved up, too
SAVED_FOR_THE_STRANGE = 4_000_000  # events and unsure moments leave this much of that
MAX_CLIP_VALUES = 250_000  # a longer clip is shortened, but never to less than a window
_log = logging.getLogger(__name__)


class Recorder(Archive):
    """The archive of a running service, and the listener that adds to it."""

    def __init__(
        self,
        device: Device,
        between: Callable[[float, float], Signals],
        under_way: Callable[[], Sequence[Span]],
        limit_bytes: int,
        clock: Clock,
    ) -> None:
        super().__init__(device)
        self._between, self._under_way, self._clock = between, under_way, clock
        self._file_bytes, self._writer = limit_bytes // 2, LogWriter()
        self._turn = threading.RLock()
        self._chooser: Chooser | None = None
        self.tick_s = TICK_S
        self._written_at = self._tidied_at = self._erased_at = -math.inf
        self._allowance, self._allowed_at = float(CLIP_BYTES_A_DAY), 0.0

    def hear(self, results: Sequence[Output]) -> None:
        """Log the results, and offer the clips that they call for."""
        model, now = self._device.view.model, self._clock.elapsed()
        hop_s = model.manifest.contract.window.hop_s if model else 0.0
        with self._turn:
            self._writer.add(results, self._under_way(), hop_s, now)
        is_urgent = any(result.type in ("alarm", "outage") for result in results)
        if is_urgent or now - self._written_at >= WRITE_EVERY_S:
            self._write()
        if model:
            self._keep(self._moments(results, model), model)
        if now - self._tidied_at >= TIDY_EVERY_S:
            self._tidy()

    def close(self) -> None:
        self._write()
        if self._chooser and (model := self._device.view.model):
            self._keep(self._chooser.close(), model)
        self._tidy()
        super().close()

    def _history(self, request: History, under_way: Collection[int] = ()) -> Iterator[Entries]:
        with self._turn:
            self._write()
            return super()._history(request, self._writer.under_way())

    def _erase(self, request: Erase) -> Erased:
        with self._turn, self._clips.turn:
            if request.log:
                self._writer.forget()
            self._erased_at = self._clock.elapsed()
            return super()._erase(request)

    def _write(self) -> None:
        with self._turn, self._noting("log"):
            self._written_at = now = self._clock.elapsed()
            rows = self._writer.unwritten(now, self._under_way())
            self._log.write(rows, now, self._clock.dating(), self._file_bytes)
            self._writer.mark_written()

    def _tidy(self) -> None:
        self._tidied_at = self._clock.elapsed()
        with self._noting("clips"):
            self._questions.tidy()
        with self._noting("hours"):
            sum_hours(self._log)

    def _moments(self, results: Sequence[Output], model: Snapshot) -> list[Moment]:
        contract = model.manifest.contract
        if self._chooser is None or self._chooser.window != contract.window:
            self._chooser = Chooser(contract.window)
            values = max(len(x.recorded_channels) * (x.rate_hz or 1) for x in contract.sensors)
            self.tick_s = SLOW_TICK_S if values * ROOMY_S <= KEPT_VALUES else TICK_S
        has_choice = len(model.classes) > 1  # or there is nothing to ask about an event
        wanted = (result for result in results if has_choice or result.type != "event")
        return [moment for result in wanted for moment in self._chooser.add(result)]

    def _keep(self, moments: list[Moment], model: Snapshot) -> None:
        for moment in moments:
            with self._clips.turn, self._noting("clips"):
                start = self._writer.arrivals.elapsed_at(moment.start)
                # Nothing that was sensed before an erase may be stored after it.
                is_wanted = start > self._erased_at and self._questions.is_keeping
                if is_wanted and (signals := self._samples(moment, model)):
                    self._offer(moment, start, signals)

    def _offer(self, moment: Moment, start: float, signals: Signals) -> None:
        now, run = self._clock.elapsed(), self._log.run_key
        earned = CLIP_BYTES_A_DAY * (now - self._allowed_at) / 86_400
        self._allowance, self._allowed_at = min(CLIP_BYTES_A_DAY, self._allowance + earned), now
        seconds = round(max(signal.seconds for signal in signals.values()), 3)
        clip = Clip(new_clip_id(), moment.reason, seconds, run, start, moment.label, moment.change)
        clip.stretch = None if moment.began is None else (run, moment.began)
        may_write = self._allowance > (0 if clip.stretch else SAVED_FOR_THE_STRANGE)
        self._allowance -= self._questions.offer(clip, signals, self._file_bytes, may_write)

    def _samples(self, moment: Moment, model: Snapshot) -> Signals:
        contract = model.manifest.contract
        edge = EDGE / max(spec.rate_hz or 1000.0 for spec in contract.sensors)
        length, window_s = moment.end - moment.start, contract.window.seconds

        def middle(seconds: float) -> Signals:
            start = moment.start + (length - seconds) / 2 - edge
            return self._between(start, start + seconds)

        signals = middle(length)
        if (values := sum(signal.values.size for signal in signals.values())) > MAX_CLIP_VALUES:
            signals = middle(min(length, max(length * MAX_CLIP_VALUES / values, 1.25 * window_s)))
        if contract.window.kind == "take" and not features_of(signals, model):  # too mixed to teach
            signals = middle(window_s)
        return joined([signals])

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
    feed, limit_bytes = service.feed, limit_mb * 1_000_000
    recorder = Recorder(
        service.device, service.between, lambda: feed.spans, limit_bytes, service.clock
    )
    recorder.add_handlers(service.router)
    service.reporters["history"] = recorder.status
    with feed.attach("history", recorder, lambda: recorder.tick_s):
        yield
