"""The requests with which a device learns what is normal from its own stream."""

from msgspec import Struct

from edge.protocol.base import LiveRequest


class BaselineStatus(Struct, frozen=True, kw_only=True):
    """How far the latest baseline has come."""

    id: str  # of its set of lessons, which ``Undo`` takes
    learning: bool  # False once it has ended
    seconds: float  # the length that was asked for; 0 if that is no longer known
    done_s: float
    quiet_s: float  # since it last met anything new
    settled: bool  # it has stopped meeting anything new
    lessons: int
    sensors: list[str]  # that it watches
    problems: list[str]  # such as a sensor that is left out, or a lesson that was refused


class StartBaseline(LiveRequest[BaselineStatus], frozen=True):
    """Take the coming seconds as normal, in place of any earlier baseline."""

    seconds: float


class EndBaseline(LiveRequest[BaselineStatus], frozen=True):
    """End the baseline now, and watch with what it has learned."""
