"""Plays labelled recordings through the stream's own code, and counts what a user would see."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from edge.model.learner import Snapshot
from edge.progress import Progress
from edge.recordings import Recording
from edge.stream.classifier import classify_recording


@dataclass
class Replay:
    """Each recording is one stream, and should give one event, with its own label."""

    recordings: int = 0
    too_short: int = 0  # for even one sliding window
    seconds: float = 0.0
    windows: int = 0
    right: int = 0
    unknown: int = 0  # the faulty ones too
    faulty: int = 0
    misses: int = 0
    false_events: int = 0
    repeats: int = 0  # further events with the right label
    delays_s: list[float] = field(default_factory=list)

    def play(self, model: Snapshot, recordings: Sequence[Recording], progress: Progress) -> None:
        for done, recording in enumerate(recordings):
            progress("Replaying as a stream", done, len(recordings))
            self._play(model, recording)

    def summary(self) -> dict[str, Any] | None:
        if not self.windows:
            return None
        return {
            "accuracy": self.right / self.windows,
            "windows": self.windows,
            "unknown": self.unknown / self.windows,
            "faulty": self.faulty / self.windows,
            "recordings": self.recordings,
            "too_short": self.too_short,
            "seconds": round(self.seconds, 3),
            "misses": self.misses,
            "repeats": self.repeats,
            "false_events": self.false_events,
            "false_events_per_hour": self.false_events * 3600 / self.seconds,
            "delay_s": round(statistics.median(self.delays_s), 3) if self.delays_s else None,
        }

    def _play(self, model: Snapshot, recording: Recording) -> None:
        before, starts = self.windows, []
        for line in classify_recording(model, recording.signals):
            if line["type"] == "window":
                self.windows += 1
                self.right += line["label"] == recording.label
                self.unknown += line["unknown"]
                self.faulty += bool(line["faults"])
            elif line["phase"] == "start":
                starts.append(line)
        if self.windows == before:
            self.too_short += 1
        else:
            self._count(recording, [s["time"] for s in starts if s["label"] == recording.label])
            self.false_events += sum(start["label"] != recording.label for start in starts)

    def _count(self, recording: Recording, right_starts: Sequence[float]) -> None:
        signals = [signal for signal in recording.signals.values() if len(signal)]
        self.recordings += 1
        self.seconds += max(signal.seconds for signal in signals)
        self.misses += not right_starts
        self.repeats += len(right_starts[1:])
        if right_starts:
            self.delays_s.append(right_starts[0] - max(float(s.times[0]) for s in signals))
