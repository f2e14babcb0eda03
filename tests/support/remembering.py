"""A device and its history, fed recordings on a clock that the caller moves."""

from contextlib import closing, contextmanager
from dataclasses import replace

from edge.device.device import Device
from edge.engine.engine import Engine
from edge.handlers import stored_router
from edge.history.listing import gathered
from edge.history.recorder import Recorder
from edge.protocol.history import History
from edge.service.clock import Dating
from edge.service.control import serving
from edge.signals.windows import Cutter
from tests.support.commands import Pi
from tests.support.service import as_json

NOON = 1_800_000_000.0


class SetClock:
    def __init__(self, began=NOON):
        self.seconds, self.began, self.is_synced = 0.0, began, True

    def elapsed(self):
        return self.seconds

    def dating(self):
        return self.began and Dating(self.began, self.is_synced)


class Remembering(Pi):
    """Commands reach it as they do a service."""

    def __init__(self, device, clock, limit_mb):
        super().__init__(device.folder)
        self.device, self.clock, self._model = device, clock, device.view.model
        self.engine = Engine(self._model)
        self.recorder = Recorder(
            device,
            self.engine.between,
            lambda: self.engine.spans.under_way,
            int(limit_mb * 1e6),
            clock,
        )
        self.router = stored_router(device)
        self.recorder.add_handlers(self.router)

    def play(self, signals, pause_s=0.0):
        """Stream a take after those before, two seconds at a time."""
        if self.device.view.model is not self._model:
            self._model = self.device.view.model
            self.engine.use(self._model)
        cutter = Cutter.of(signals, self._model.manifest.contract)
        shift = self.clock.seconds + pause_s - min(x.times[0] for x in cutter.signals.values())
        moved = {name: replace(x, times=x.times + shift) for name, x in cutter.signals.items()}
        rates = {name: 1 / period for name, period in cutter.periods.items()}
        end = max(x.times[-1] + cutter.periods[name] for name, x in moved.items())
        while (start := self.clock.seconds) < end - 1e-6:
            self.clock.seconds = float(min(start + 2, end))
            part = {name: x.between(start, self.clock.seconds) for name, x in moved.items()}
            self.recorder.hear(self.engine.feed_timed(part, rates))

    def call(self, request):
        return as_json(self.router.call(request))

    def history(self, **query):
        return as_json(gathered(self.router.replies(History(**query))).entries)


@contextmanager
def remembering(folder, model=None, clock=None, limit_mb=64):
    with closing(Device(folder)) as device:
        if model:
            device.push(model)
        run = Remembering(device, clock or SetClock(), limit_mb)
        with serving(folder, run.router):
            yield run
        run.recorder.hear(run.engine.close())
        run.recorder.close()
