"""The messages from which Home Assistant makes a device with entities."""

from importlib.metadata import version
from typing import Any

import msgspec

from edge.fleet.topics import Topics

PREFIX = "homeassistant"
BIRTH_TOPIC = f"{PREFIX}/status"
# Labels reach Home Assistant only as values. No template is ever built from one.
_FROM_STATUS: dict[tuple[str, str], dict[str, Any]] = {
    ("sensor", "label"): {"value_template": "{{ value_json.label }}", "icon": "mdi:waveform"},
    ("sensor", "model"): {
        "value_template": "{{ value_json.model }}",
        "entity_category": "diagnostic",
    },
    ("sensor", "lessons"): {
        "value_template": "{{ value_json.lessons }}",
        "entity_category": "diagnostic",
    },
    ("binary_sensor", "problem"): {
        "value_template": "{{ 'ON' if value_json.problem else 'OFF' }}",
        "device_class": "problem",
    },
}
_STARTS_ONLY = (
    "{% if value_json.phase == 'start' %}"
    "{{ {'event_type': value_json.label, 'confidence': value_json.confidence, "
    "'at': value_json.at} | to_json }}"
    "{% endif %}"
)


def discovery_messages(topics: Topics, name: str, classes: list[str]) -> dict[str, bytes]:
    """Payloads by topic, to be retained."""
    status = {"state_topic": topics.device(name, "status")}
    entities = {key: status | entity for key, entity in _FROM_STATUS.items()}
    if classes:
        entities["event", "event"] = {
            "state_topic": topics.device(name, "event"),
            "event_types": classes,
            "value_template": _STARTS_ONLY,
        }
    node, software = topics.node(name), {"sw_version": version("fieldelm")}
    shared = {
        "availability_topic": topics.device(name, "availability"),
        "device": {"identifiers": [node], "name": name, "model": "fieldelm"} | software,
        "origin": {"name": "fieldelm"} | software,
    }
    return {
        f"{PREFIX}/{kind}/{node}/{role}/config": msgspec.json.encode(
            {"name": role.capitalize(), "unique_id": f"{node}_{role}"} | entity | shared
        )
        for (kind, role), entity in entities.items()
    }
