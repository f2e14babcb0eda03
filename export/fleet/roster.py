"""The devices on a broker, as they last described themselves."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import msgspec

from edge.fleet.broker import Broker
from edge.fleet.report import Report
from edge.fleet.topics import ONLINE, Topics
from export.fleet.session import Session


class Entry(NamedTuple):
    name: str
    online: bool
    report: Report

    def summary(self) -> dict[str, Any]:
        report: dict[str, Any] = msgspec.to_builtins(self.report)
        for key in ("version", "instance", "newest_signed"):
            del report[key]
        return {"name": self.name, "online": self.online} | report


def survey(broker: Broker) -> list[Entry]:
    with closing(Session(broker, {})) as session:
        session.subscribe(device_topics(broker.topics))
        return roster(session.heard, broker.topics)


def device_topics(topics: Topics) -> list[str]:
    return [topics.device("+", "availability"), topics.device("+", "status")]


def roster(heard: Mapping[str, bytes], topics: Topics) -> list[Entry]:
    """Whatever else was published on these topics is passed over."""
    entries = []
    for name in sorted({topic.split("/")[-2] for topic in heard if topic.endswith("/status")}):
        try:
            report = msgspec.json.decode(heard[topics.device(name, "status")], type=Report)
        except (KeyError, ValueError, RecursionError, msgspec.DecodeError):
            continue
        online = heard.get(topics.device(name, "availability")) == ONLINE
        entries.append(Entry(name, online, report))
    return entries
