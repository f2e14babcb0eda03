"""What holds for every format."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.wire.formats import FORMATS, Detector, distinct
from firmware_bridge.wire.text import LONGEST_LINE
from tests.support.wires import SPOKEN, SPOKEN_IDS, decode, rows, some_values, speak

every_format = pytest.mark.parametrize(("name", "layout", "rounding"), SPOKEN, ids=SPOKEN_IDS)
DECODERS = [wire.name for wire in distinct(FORMATS.values())]
seeds = st.integers(0, 2**32 - 1)


def test_every_format_is_covered():
    assert {name for name, _, _ in SPOKEN} == set(FORMATS)


@every_format
def test_what_is_spoken_is_recognised_and_read_in_full(name, layout, rounding):
    values = some_values(layout, 8)
    detector = Detector(FORMATS.values())
    runs = [run for piece in speak(name, layout, values) for run in detector.feed(piece)]
    assert detector.wire.decoder is FORMATS[name].decoder
    read = np.array(rows(runs))[:, : values.shape[1]]
    np.testing.assert_allclose(read, values, rtol=0, atol=rounding * 1.001)


def outcome(runs):
    """Each sample with its layout, and the losses before it."""
    return [
        (row.tobytes(), run.layout, run.lost * (at == 0))
        for run in runs
        for at, row in enumerate(run.values)
    ]


@every_format
@settings(max_examples=15)
@given(seed=seeds, noise=st.binary(max_size=30), size=st.sampled_from([2, 9, 64, 3000]))
def test_any_split_of_the_bytes_decodes_the_same(name, layout, rounding, seed, noise, size):
    random = np.random.default_rng(seed)
    data = b"".join(speak(name, layout, some_values(layout, 6, seed)))
    at = random.integers(len(data))
    data = data[:at] + noise + data[at:]
    cuts = np.sort(random.integers(len(data), size=min(len(data) // size + 1, 600)))
    split = [data[start:stop] for start, stop in itertools.pairwise([0, *cuts, len(data)])]
    assert outcome(decode(name, *split)) == outcome(decode(name, data))


@every_format
@settings(max_examples=15)
@given(seed=seeds, noise=st.binary(max_size=40), erased=st.integers(0, 5))
def test_noise_loses_only_the_samples_it_touches(name, layout, rounding, seed, noise, erased):
    random = np.random.default_rng(seed)
    spoken = speak(name, layout, some_values(layout, 12, seed))
    clean = rows(decode(name, *spoken))
    at = random.integers(len(spoken[6]))
    takes_the_boundary = at + erased >= len(spoken[6]) - 1
    spoken[6] = spoken[6][:at] + b"\xff" + noise + spoken[6][at + erased :]
    read = rows(decode(name, *spoken))
    after = 5 if takes_the_boundary else 6
    assert (read[:5], read[-after:]) == (clean[:5], clean[-after:])
    assert len(read) <= 12


@pytest.mark.parametrize(
    "line",
    [
        "{x},{x},{x}",
        "{x}, {x}, {x},",
        "{n}\t{x}\t{x}\t{x}",
        "{n}0 {x} {x} {x}",
        "x:{x},y:{x},z:{x}",
    ],
)
@settings(max_examples=25)
@given(
    at=st.integers(0, 300),
    noise=st.text("0123456789.,-e \t\n", max_size=3),
    erased=st.integers(0, 20),
    size=st.integers(10, 90),
)
def test_lines_read_in_bulk_read_as_they_do_one_by_one(line, at, noise, erased, size):
    text = "\n" + "".join(line.format(n=n, x=n * 37 % 11 - 4.5) + "\n" for n in range(1, 70))
    data = (text[: at + 600] + noise + text[at + 600 + erased :]).encode()
    split = [data[start : start + size] for start in range(0, len(data), size)]
    assert outcome(decode("text", *split)) == outcome(decode("text", data))


FLOODS = {
    "no line end": b"1234,",
    "labels that never repeat": None,
    "rows": b"1,2,3,4,5,6,7,8\n" * 5 + b"\n",
    "headers": b"\x55\x51\x55\x61\x5a\x5a\x02\x06",
    "zeros": b"\0",
}


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.parametrize("flood", FLOODS)
def test_no_flood_makes_a_decoder_grow(name, flood):
    decoder, sizes, labels = FORMATS[name].decoder(), [], itertools.count()
    for _ in range(12):
        if unit := FLOODS[flood]:
            decoder.feed(unit * (LONGEST_LINE // 3 // len(unit)))
        else:
            line = lambda: b"".join(b"k%06d:1 " % next(labels) for _ in range(600)) + b"\n"  # noqa: E731
            decoder.feed(b"".join(line() for _ in range(12)))
        sizes.append(len(pickle.dumps(decoder)))
    assert max(sizes[9:]) <= 1.1 * max(sizes[:9])


@pytest.mark.parametrize("name", DECODERS)
def test_random_bytes_are_not_samples(name):
    assert decode(name, np.random.default_rng(0).bytes(300_000)) == []


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"0123456789.,;:=-+e \t\n\nxyzg[]²٣", "nan", "ovf", "AT\r", "ax:"]))
)
def test_no_text_makes_the_decoder_raise_or_give_infinities(words):
    for run in decode("text", ("\n" + "".join(words)).encode() * 5):
        assert run.values.size
        assert not np.isinf(run.values).any()
        assert run.layout is None or len(run.layout.channels) == run.values.shape[1]
