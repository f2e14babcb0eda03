"""What a device sees at this moment, and how that differs from normal, small enough to poll."""

import uuid
from dataclasses import replace

import numpy as np
from msgspec import structs

from edge.contract import WindowSpec
from edge.engine.results import Condition
from edge.inputs.sensor import Sensor
from edge.model.features import some_windows
from edge.model.learner import Snapshot
from edge.protocol.live import Band, Comparison, LiveView, Picture, Region, Spectrum
from edge.service.feed import Feed
from edge.service.pictures import traces_of
from edge.service.pump import Pump
from edge.service.teaching import LAST_S, usual_seconds
from edge.signals.signal import Signals
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import UNSPECIFIED, Layout

TRACE_S, SHORTEST_S = 5.0, 0.5
AVERAGED_WINDOWS = 4  # of a comparison
RUN = uuid.uuid4().hex[:8]  # stream time starts anew with each process


def live_view(pump: Pump, feed: Feed, model: Snapshot | None, condition: Condition) -> LiveView:
    """Give the newest samples of each live sensor, the latest window, and what is under way."""
    manifest = model.manifest if model else None
    expected = {x.name: x.layout for x in manifest.contract.sensors} if manifest else {}
    window, spec = (manifest.contract.window, manifest.anomaly) if manifest else (None, None)
    classes = model.classes if model else ()
    normal = tuple(label for label in classes if spec and spec.includes(label))
    with pump.lock:
        live = pump.live()
        heard = [sensor for sensor in pump.engine.inputs.sensors.values() if sensor.rate_hz]
        return LiveView(
            run=RUN,
            time=min((sensor.end for sensor in live.values() or heard), default=None),
            now=pump.engine.inputs.stream_time(),
            kept_from=max((sensor.buffer.oldest_s for sensor in heard), default=None),
            lesson_s=usual_seconds(window) if window else LAST_S,
            shortest_s=window.seconds if window and window.kind == "fixed" else SHORTEST_S,
            watches=bool(spec and spec.watches and (normal or condition.state == "learning")),
            condition=condition,
            temperature_unit=next(
                (x.unit for x in expected.values() if x.shape or x.is_thermometer), UNSPECIFIED
            ),
            normal=normal,
            faults=[label for label in classes if normal and label not in normal],
            latest=feed.latest,
            events=list(feed.events),
            alarm=next((x for x in feed.under_way if x.type == "alarm"), None),
            unknown=_unknown_span(feed, window) if window else None,
            sensors=[_picture(x, expected.get(x.name)) for x in live.values()],
        )


def compare(signals: Signals, model: Snapshot | None) -> Comparison:
    """Compare samples with the nearest normal state. It is empty where that cannot be done."""
    if not (model and (normal := model.normal) and normal.can_score):
        return Comparison()
    try:
        levels = normal.levels(some_windows(signals, model.manifest, AVERAGED_WINDOWS).inputs)
    except FieldelmError:
        return Comparison()
    if not np.isfinite(levels).all():
        return Comparison()
    values, scores = levels.mean(axis=0) * normal.units, normal.changes(levels).mean(axis=0)
    figures = np.stack([values, scores * normal.steps, scores], axis=1).round(2).tolist()
    spectra, regions = dict[str, Spectrum](), []
    for level, (value, change, score) in zip(normal.spec.levels, figures, strict=True):
        if level.series and level.band:
            spectrum = spectra.setdefault(level.series, Spectrum(level.series, []))
            spectrum.bands.append(Band(*level.band, value, round(value - change, 2), score))
        elif level.region:
            regions.append(Region(level.name, change, level.unit, score))
    return Comparison(list(spectra.values()), regions)


def _unknown_span(feed: Feed, window: WindowSpec) -> tuple[float, float] | None:
    """The latest unknown stretch, less the part of its first window that held the state before."""
    if (stretch := feed.last_unknown) is None:
        return None
    lead_s = min(window.seconds / 2, 1.0) if window.kind == "fixed" else 0.0
    latest_s = feed.latest.time if feed.latest else stretch.time
    return stretch.start + lead_s, latest_s if stretch.end is None else stretch.end


def _picture(sensor: Sensor, expected: Layout | None) -> Picture:
    signal = sensor.buffer.latest
    layout = signal.layout
    if expected and layout.unit == UNSPECIFIED:  # bare numbers are read in the model's units
        layout = replace(layout, unit=expected.unit, gyro_unit=expected.gyro_unit)
    if layout.shape:
        return Picture(
            sensor.name, unit=layout.unit, shape=layout.shape, pixels=signal.values[-1].tolist()
        )
    recent = signal.between(signal.times[-1] - TRACE_S, np.inf)
    return structs.replace(traces_of(sensor.name, recent, layout), seconds=TRACE_S)
