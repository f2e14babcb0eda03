"""All of a device's sources behind one ``poll``: the ones that the user named, or every port."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from firmware_bridge.sources.capture import CaptureWriter
from firmware_bridge.sources.listing import system_sources
from firmware_bridge.sources.port import PortSource
from firmware_bridge.sources.program import ProgramSource
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.sources.source import LONGEST_PAUSE_S, Source, SourceError, SourceState
from firmware_bridge.wire.base import Samples

NO_PORTS = "No serial port was found. Plug the sensor in, or name its port with --sensor NAME=PORT."
_RESCAN_S = 2.0
_SETTLE_S = 4.0  # with all sensors found, before the other ports are let go


class Hub:
    """Reads every source. ``drain`` may have a thread of its own, and the rest share one."""

    def __init__(self, settings: Sequence[SensorSetting], capture: Path | None = None) -> None:
        self._sources = _sources_for(settings)
        self._is_searching = not settings
        self._capture_path = capture
        self._capture: CaptureWriter | None = None
        self._scan_at, self._found_at = -math.inf, math.inf

    def open(self, wait: bool, may_wake: bool = True) -> None:
        """Open the sources. With ``wait``, one that will not open is tried again later."""
        try:
            self.search(0.0, None, may_wake)
            failures = [error for source in self._sources.values() if (error := _open(source))]
            # Only some of a computer's ports are sensors.
            is_hopeless = len(failures) == len(self._sources) if self._is_searching else failures
            if is_hopeless and not wait:
                raise failures[0] if failures else SourceError(NO_PORTS)
            self._capture = CaptureWriter(self._capture_path) if self._capture_path else None
        except BaseException:
            self.close()
            raise

    def search(self, now: float, found: Collection[str] | None, may_wake: bool) -> None:
        """Unless sensors were named, keep every port open until ``found`` says which to keep.

        With ``may_wake``, a port that stays silent is sent the commands that start a sensor.
        """
        if not self._is_searching:
            return
        self._found_at = math.inf if found is None else min(self._found_at, now)
        if found is None and now >= self._scan_at:
            self._scan_at = now + _RESCAN_S
            self._scan(may_wake)
        elif found is not None and now - self._found_at > _SETTLE_S:
            for port in self._sources.keys() - set(found):
                self._sources.pop(port).close()

    def drain(self, now: float) -> float:
        """Read what has arrived. Returns how many seconds may pass before the next call."""
        pauses = [source.drain(now) for source in list(self._sources.values())]
        return min(pauses, default=LONGEST_PAUSE_S)

    def poll(self, now: float) -> list[Samples]:
        """The samples that have arrived, each with the name of its source."""
        sources = self._sources.values()
        return [samples for source in sources for samples in source.poll(now, self._capture)]

    def open_sources(self) -> list[str]:
        """The names of the sources that are open now."""
        return [name for name, source in self._sources.items() if source.is_open]

    def states(self) -> dict[str, SourceState]:
        """How each source is doing, by its name."""
        return {name: source.state() for name, source in self._sources.items()}

    def close(self) -> None:
        """Close every source, and the capture."""
        for source in self._sources.values():
            source.close()
        if self._capture:
            self._capture.close()

    def _scan(self, may_wake: bool) -> None:
        ports = system_sources()
        for port in ports:
            if port not in self._sources:
                self._sources[port] = _source_for(SensorSetting(Path(port).name, port), may_wake)
        for port in self._sources.keys() - {*ports, *self.open_sources()}:
            del self._sources[port]


def _open(source: Source) -> SourceError | None:
    try:
        source.open()
    except SourceError as error:
        return error
    return None


def _sources_for(settings: Sequence[SensorSetting]) -> dict[str, Source]:
    """One for each port or program, with the baud and format that any of its sensors gives."""
    merged: dict[str, SensorSetting] = {}
    for setting in settings:
        first = merged.get(setting.port, setting)
        merged[setting.port] = replace(
            first, baud=first.baud or setting.baud, format=first.format or setting.format
        )
    return {port: _source_for(x, may_wake=x.name != "accel") for port, x in merged.items()}


def _source_for(setting: SensorSetting, may_wake: bool) -> Source:
    return ProgramSource(setting) if setting.is_program else PortSource(setting, may_wake)
