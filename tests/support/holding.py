"""The one way in which tests look inside a device: no command shows the readout to 1e-6."""

from contextlib import closing, contextmanager

from edge.device.device import Device
from edge.handlers import stored_router
from edge.service.control import serving
from tests.support.commands import Pi
from tests.support.exactness import assert_exact


class HeldPi(Pi):
    """A device that stays open between commands, as a service's does, so lessons go by OS-ELM."""

    def __init__(self, device):
        super().__init__(device.folder)
        self.device = device

    @property
    def model(self):
        return self.device.view.model

    def assert_exact(self, model, lessons, renamed=None):
        """``lessons`` are pairs of a label and its signals."""
        samples = [(label, signals["accel"].values) for label, signals in lessons]
        assert_exact(self.model.classes, self.model.beta, model, samples, renamed)


@contextmanager
def holding(state):
    with closing(Device(state)) as device, serving(state, stored_router(device)):
        yield HeldPi(device)
