"""A file's lines, held as its text, as a list of millions would take three times the memory."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import overload

_BLOCK = 200_000  # characters
_LINE_END = re.compile(r"\r\r\n|\r\n|\r|\n")  # Python on Windows ends CSV rows with the first


class Lines(Sequence[str]):
    """The lines of a text, which are split off a block at a time."""

    def __init__(self, text: str) -> None:
        self._text, ends = text, [0]
        while ends[-1] < len(text):
            ends.append(text.find("\n", ends[-1] + _BLOCK) + 1 or len(text))
        self._spans = list(pairwise(ends))
        self._last: tuple[int, list[str]] = -1, []
        self._starts = [0, *accumulate(len(self._block(at)) for at in range(len(self._spans)))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[str]:
        for at in range(len(self._spans)):
            yield from self._block(at)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row = range(len(self))[index]
        at = bisect_right(self._starts, row) - 1
        return self._block(at)[row - self._starts[at]]

    def _block(self, at: int) -> list[str]:
        if at != self._last[0]:
            block = self._text[slice(*self._spans[at])].replace("\0", "")  # left by a power cut
            lines = _LINE_END.split(block) if "\r" in block else block.split("\n")
            self._last = at, lines if lines[-1] else lines[:-1]
        return self._last[1]
