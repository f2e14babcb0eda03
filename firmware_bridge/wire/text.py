"""The decoder for every format that is lines of text.

Text has no checksum, and sketches print banners and status lines with numbers in them. So the
stream's samples are the kind of record that keeps coming, and the rest are strays.
"""

from collections import Counter, deque

from firmware_bridge.wire.base import Decoder, Samples
from firmware_bridge.wire.lines import is_frame, read_line
from firmware_bridge.wire.records import Assembler, Kind, Record
from firmware_bridge.wire.runs import Runs

LONGEST_LINE = 128 * 1024  # bytes: 60x80 pixels at full precision
_RECORDS_TO_AGREE = 3
_STRAYS_KEPT = 12


class TextDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self._partial = bytearray()
        self._skipping = True  # the first line may be the tail of one, and still parse
        self._assembler = Assembler()
        self._kind: Kind | None = None
        self._strays: deque[Record] = deque(maxlen=_STRAYS_KEPT)
        self._damaged = 0
        self._followed_damage = False
        self._runs = Runs()

    def feed(self, data: bytes) -> list[Samples]:
        for line in self._whole_lines(data):
            for record in self._assembler.add(read_line(line)):
                self._sort(record)
        return self._runs.take()

    def _whole_lines(self, data: bytes) -> list[bytes]:
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = bytes(self._partial) + lines[0]
            del lines[: self._skipping]
            self._partial.clear()
            self._skipping = False
        self._partial += rest
        if len(self._partial) > LONGEST_LINE:
            self._partial.clear()
            self._skipping = True
        return [line for line in lines if len(line) <= LONGEST_LINE]

    def _sort(self, record: Record) -> None:
        if not record.damaged and record.kind == self._kind:
            self._accept(record)
            return
        self._strays.append(record)
        self._damaged += self._samples_in(record)
        if not record.damaged and (kind := self._agreed_kind(record)):
            self._follow(kind)

    def _accept(self, record: Record) -> None:
        # An odd line after every sample is part of the sketch's output, not a lost sample.
        if self._damaged and not self._followed_damage:
            self._runs.lose(self._damaged)
        self._followed_damage, self._damaged = self._damaged > 0, 0
        self._strays.clear()
        self._runs.add(record.values, record.layout)

    def _samples_in(self, stray: Record) -> int:
        """How many samples a stray record is the remains of; none if it is a status line."""
        if self._kind is None or not stray.values:
            return 0
        layout, width = self._kind
        if stray.is_remark_beside(layout):
            return 0
        if layout and layout.shape:  # one broken frame can leave several strays
            return 0 if self._damaged or len(stray.values) == 1 else 1
        if stray.damaged or stray.layout or 1 < len(stray.values) <= 2 * width:
            return max(1, round(len(stray.values) / width))
        return 0

    def _agreed_kind(self, latest: Record) -> Kind | None:
        if self._kind is None and is_frame(len(latest.values)):
            return latest.kind
        counts = Counter(stray.kind for stray in self._strays if not stray.damaged)
        if counts[latest.kind] < _RECORDS_TO_AGREE:
            return None
        # Where a counter line alternates with the samples, the samples are the wider.
        return max((kind for kind in counts if counts[kind] > 1), key=lambda kind: kind[1])

    def _follow(self, kind: Kind) -> None:
        self._kind = kind
        held = [*self._strays, *self._assembler.expect(kind)]
        first = next(at for at, stray in enumerate(held) if stray.kind == kind)
        self._strays.clear()
        self._damaged = 0
        for record in held[first:]:
            if record.kind == kind and not record.damaged:
                self._accept(record)
            else:
                self._damaged += self._samples_in(record)
