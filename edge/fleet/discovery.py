"""The messages from which Home Assistant makes a device with entities.

Labels reach it only as values: no template is ever built from one. It shows None as unknown.
"""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, get_args

import msgspec

from edge.engine import results
from edge.fleet.topics import DeviceLeaf, State, Topics
from edge.model.learner import Snapshot
from firmware_bridge.layout import ACCEL_CHANNELS
from firmware_bridge.units import quantity_of

PREFIX = "homeassistant"
BIRTH_TOPIC = f"{PREFIX}/status"
_UNITS = {"m/s2": "m/s²", "g": "g", "mg": "mg", "degC": "°C", "degF": "°F", "K": "K"}

Entity = dict[str, Any]


def discovery_messages(topics: Topics, name: str, model: Snapshot | None) -> dict[str, bytes]:
    """Give payloads to retain, by topic. An empty one removes an entity that the model lacks."""
    node, software = topics.node(name), {"sw_version": version("fieldelm")}
    messages = {}
    for (kind, role), entity in _entities(model).items():
        topic = f"{PREFIX}/{kind}/{node}/{role}/config"
        if entity is None:
            messages[topic] = b""
            continue
        shared = {
            "name": role.replace("_", " ").capitalize(),
            "unique_id": f"{node}_{role}",
            "state_topic": topics.device(name, entity.pop("leaf")),
            "availability_topic": topics.device(name, "availability"),
            "device": {"identifiers": [node], "name": name, "model": "fieldelm"} | software,
            "origin": {"name": "fieldelm"} | software,
        }
        messages[topic] = msgspec.json.encode(shared | entity)
    return messages


def _entities(model: Snapshot | None) -> dict[tuple[str, str], Entity | None]:
    """By kind and role."""
    alarm = "{'alarm': 'ON', 'normal': 'OFF'}.get(value_json.state)"
    anomalies: dict[tuple[str, str], Entity] = {
        ("binary_sensor", "alarm"): _shown(alarm, device_class="problem"),
        ("sensor", "change"): _shown("value_json.alarm.change[:255] if value_json.alarm else None"),
        ("event", "alarm_event"): _events(
            "alarm",
            "'end' if value_json.phase == 'end' else value_json.get('level', 'warning')",
            [*get_args(results.AlarmLevel), "end"],
            "change",
            "label",
            "text",
        ),
        ("sensor", "level"): _shown(
            "value_json.condition", device_class="enum", options=get_args(results.State)
        ),
        ("sensor", "anomaly"): _reading("anomaly", suggested_display_precision=2),
    }
    has_score = model is not None and model.manifest.anomaly is not None
    events = _events("event", "value_json.label", model.classes if model else [], "confidence")
    events["value_template"] = (
        "{% if value_json.phase == 'start' %}" + events["value_template"] + "{% endif %}"
    )
    rms, temperature = _levels(model)
    velocity = _reading("velocity", unit_of_measurement="mm/s", icon="mdi:sine-wave")
    hours = _reading("running_hours", unit_of_measurement="h", device_class="duration")
    hours["state_class"] = "total_increasing"
    return {
        ("sensor", "label"): _shown("value_json.label", icon="mdi:waveform"),
        ("sensor", "state"): _shown(
            "value_json.state", device_class="enum", options=get_args(State)
        ),
        ("sensor", "model"): _shown("value_json.model", entity_category="diagnostic"),
        ("sensor", "lessons"): _shown("value_json.lessons", entity_category="diagnostic"),
        ("binary_sensor", "problem"): _switch("value_json.problem"),
        ("binary_sensor", "sensor_fault"): _switch("value_json.state == 'sensor_fault'"),
        ("event", "event"): events if model else None,
        ("event", "outage_event"): _events(
            "outage", "value_json.phase", ["start", "end"], "sensor", "cause", "text"
        ),
        ("sensor", "rms"): rms,
        ("sensor", "velocity"): velocity if rms else None,
        ("sensor", "running_hours"): hours if rms else None,
        ("sensor", "max_temperature"): temperature,
        **{key: entity if has_score else None for key, entity in anomalies.items()},
    }


def _levels(model: Snapshot | None) -> tuple[Entity | None, Entity | None]:
    """The entities for the RMS and the highest temperature, where the model's sensors give them."""
    rms = temperature = None
    for spec in reversed(model.manifest.contract.sensors if model else ()):
        unit = {"unit_of_measurement": _UNITS[spec.unit]} if spec.unit in _UNITS else {}
        if quantity_of(spec.unit) == "temperature":
            temperature = _reading("max_temperature", device_class="temperature", **unit)
        elif spec.shape:  # in raw counts, for which Home Assistant refuses that class
            temperature = _reading("max_temperature")
        elif set(spec.channels) & set(ACCEL_CHANNELS):
            rms = _reading("rms", name="Vibration RMS", icon="mdi:vibrate", **unit)
    return rms, temperature


def _shown(expression: str, leaf: DeviceLeaf = "status", **settings: Any) -> Entity:
    return {"leaf": leaf, "value_template": "{{ " + expression + " }}", **settings}


def _events(leaf: DeviceLeaf, kind: str, kinds: Sequence[str], *keys: str) -> Entity:
    attributes = "".join(f", '{key}': value_json.get('{key}')" for key in (*keys, "at", "id"))
    return _shown(f"{{'event_type': {kind}{attributes}}} | to_json", leaf, event_types=kinds)


def _switch(condition: str) -> Entity:
    return _shown(f"'ON' if {condition} else 'OFF'", device_class="problem")


def _reading(key: str, **settings: Any) -> Entity:
    return _shown(f"value_json.{key}", "readings", state_class="measurement", **settings)
