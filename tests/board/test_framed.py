import itertools
import json
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldelm import FieldelmError
from firmware_bridge.layout import MOTION_CHANNELS, Layout, pixel_names
from firmware_bridge.wire.base import EncodedSensor
from firmware_bridge.wire.framed import FramedDecoder, FramedEncoder
from firmware_bridge.wire.framed_packets import Kind, Packet, pack

MOTION = EncodedSensor("accel", Layout(MOTION_CHANNELS, unit="g", gyro_unit="deg/s"), 100.0)
THERMAL = EncodedSensor("thermal", Layout(pixel_names(64), (8, 8), "degC"), 10.0)


def spoken(start_s=0.0, ticks=120):
    """What two sensors measured, as (name, microseconds, values), and each sample's bytes."""
    encoder, random = FramedEncoder([MOTION, THERMAL]), np.random.default_rng(0)
    truth, pieces = [], []
    for tick in range(ticks):
        for index, stream in enumerate(encoder.streams[: 1 if tick % 10 else 2]):
            row = random.normal(size=len(stream.layout.channels)).astype(np.float32).astype(float)
            time_s = start_s + tick / 100
            truth.append((stream.name, round(time_s * 1e6), tuple(row)))
            pieces.append(encoder.encode(index, time_s, row))
    return truth, pieces


TRUTH, PIECES = spoken()
WIRE = b"".join(PIECES)


def decode(*pieces):
    decoder = FramedDecoder()
    return [run for piece in pieces for run in decoder.feed(piece)]


def rows(runs):
    return sorted(
        (run.stream, round(time * 1e6), tuple(row))
        for run in runs
        for time, row in zip(run.times, run.values, strict=True)
    )


def marks(runs):
    return sorted(
        (run.stream, round(run.times[0] * 1e6), run.lost, run.after_break)
        for run in runs
        if run.lost or run.after_break
    )


def packet(kind, body, sequence=0, clock_us=0, sensor=0, version=1):
    return pack(Packet(version, kind, sensor, sequence, clock_us, body))


def description(clock_us=0, sensor=0, **changes):
    members = {"name": "spot", "encoding": "int16", "rate_hz": 100, "channels": ["t"], **changes}
    return packet(Kind.DESCRIPTION, json.dumps(members).encode(), 0, clock_us, sensor)


def sample(sequence, clock_us, value=1):
    return packet(Kind.SAMPLE, value.to_bytes(2, "little", signed=True), sequence, clock_us)


def burst(sequence, clock_us, values):
    return packet(Kind.BURST, np.array(values, "<i2").tobytes(), sequence, clock_us)


def test_bursts_are_spaced_by_their_count_whenever_they_were_fetched():
    bursts = burst(65534, 5000, [1, 2, 3]), burst(1, 31_000, [4]), burst(4, 90_000, [7, 8])
    runs = decode(bursts[0], description(6000), *bursts[1:])
    times_us = [5000, 15_000, 25_000, 35_000, 65_000, 75_000]
    assert rows(runs) == [
        ("spot", t, (v,)) for t, v in zip(times_us, [1, 2, 3, 4, 7, 8], strict=True)
    ]
    assert marks(runs) == [("spot", 65_000, 2, False)]


@pytest.mark.parametrize("body", [b"", b"123"])
def test_a_burst_of_no_whole_samples_is_named(body):
    decoder = FramedDecoder()
    assert decoder.feed(description() + packet(Kind.BURST, body)) == []
    assert "bytes for a sample of spot" in decoder.problems[""]


def test_two_sensors_share_a_port_with_their_units_rates_and_times():
    runs = decode(WIRE)
    assert rows(runs) == sorted(TRUTH)
    assert [EncodedSensor(run.stream, run.layout, run.rate_hz) for run in runs] == [MOTION, THERMAL]
    assert marks(runs) == []


def test_the_documented_bytes_decode():
    wire = bytes.fromhex("C0 01 02 00 07 00 70 11 01 00 80 00 DB DC FF 00 01 BC D8 E4 DB DD C0")
    assert packet(Kind.SAMPLE, bytes.fromhex("80 00 C0 FF 00 01"), 7, 70_000) == wire
    [run] = decode(description(channels=["ax", "ay", "az"], unit="g", counts_per_unit=256), wire)
    assert (run.times.tolist(), run.values.tolist()) == ([0.07], [[0.5, -0.25, 1.0]])


@pytest.mark.parametrize("shape", [(24, 32), (60, 80), (120, 160)])
def test_large_frames_keep_their_shape_and_dead_pixels(shape):
    layout = Layout(pixel_names(shape[0] * shape[1]), shape)
    frame = np.arange(len(layout.channels)) / 4
    frame[[22, 23]] = np.nan, 1e300
    wire = FramedEncoder([EncodedSensor("thermal", layout, 8)]).encode(0, 0.0, frame)
    [run] = decode(*(wire[start : start + 64] for start in range(0, len(wire), 64)))
    frame[23] = np.nan
    assert run.layout == layout
    np.testing.assert_array_equal(run.values, [frame])


@given(st.lists(st.integers(0, len(WIRE)), max_size=60), st.integers(0, len(WIRE)))
def test_any_split_decodes_the_same(cuts, damaged):
    wire = WIRE[:damaged] + WIRE[damaged + 40 :] + WIRE  # with a loss and a restart
    edges = [0, *sorted(2 * cut for cut in cuts), None]
    runs = decode(*(wire[start:stop] for start, stop in itertools.pairwise(edges)))
    assert (rows(runs), marks(runs)) == (rows(decode(wire)), marks(decode(wire)))


def test_single_bytes_decode_the_same():
    assert rows(decode(*(bytes([byte]) for byte in WIRE))) == sorted(TRUTH)


@given(st.integers(0, len(WIRE)), st.integers(0, 80), st.binary(max_size=80))
def test_noise_loses_only_the_samples_that_it_touches(start, removed, noise):
    decoded = set(rows(decode(WIRE[:start] + noise + WIRE[start + removed :])))
    ends = np.cumsum([len(piece) for piece in PIECES])
    untouched = {
        row
        for row, piece, end in zip(TRUTH, PIECES, ends, strict=True)
        if end <= start or end - len(piece) >= start + removed
    }
    assert untouched <= decoded <= set(TRUTH)


@given(st.sets(st.integers(3, len(PIECES) - 15)))
def test_lost_samples_are_counted_against_their_sensor(dropped):
    runs = decode(b"".join(piece for index, piece in enumerate(PIECES) if index not in dropped))
    for name in ("accel", "thermal"):
        lost = sum(run.lost for run in runs if run.stream == name)
        assert lost == sum(TRUTH[index][0] == name for index in dropped)
    assert not any(run.after_break for run in runs)


def test_a_modem_probe_between_packets_costs_nothing():
    assert rows(decode(b"AT\r".join(PIECES))) == sorted(TRUTH)


def test_samples_that_come_before_their_description_are_kept():
    assert rows(decode(b"".join(PIECES[5:]))) == sorted(TRUTH[5:])


@given(st.binary(max_size=2000))
def test_foreign_bytes_give_no_samples_and_no_complaint(noise):
    decoder = FramedDecoder()
    assert decoder.feed(noise + b"\xc0" + bytes(20) + b"\xc0 0.1,0.2,9.8\r\n") == []
    assert decoder.problems == {}


_fields = st.integers(0, 4), st.binary(max_size=4), st.integers(0, 2**16 - 1)
_packets = st.builds(packet, *_fields, st.integers(0, 2**32 - 1), st.integers(0, 9))
_samples = st.builds(sample, st.integers(0, 3), st.integers(0, 50_000))


@given(st.lists(_packets | _samples | st.just(description()), max_size=40))
def test_times_rise_between_breaks_whatever_the_packets_say(packets):
    last = -1
    for run in decode(b"".join(packets)):
        assert run.after_break or run.times[0] > last
        assert (np.diff(run.times) > 0).all()
        last = run.times[-1]


@pytest.mark.parametrize(
    ("piece", "count"),
    [
        (lambda index: b"x" * 50_000, 200),
        (lambda index: packet(Kind.SAMPLE, bytes(50_000)), 200),
        (lambda index: packet(Kind.SAMPLE, b"") * 100, 100),
        (lambda index: packet(Kind.CONDITION, b'{"name":"s%d","fault":"missing"}' % index), 4000),
    ],
    ids=["no delimiter", "large undescribed samples", "tiny undescribed samples", "new names"],
)
def test_no_buffer_grows_without_bound(piece, count):
    decoder = FramedDecoder()
    tracemalloc.start()
    for index in range(count):
        decoder.feed(piece(index))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 600_000
    assert rows(decoder.feed(WIRE)) == sorted(TRUTH)


def test_the_clock_wraps_without_a_break():
    truth, pieces = spoken(start_s=2**32 / 1e6 - 0.5)
    runs = decode(*pieces)
    assert (rows(runs), marks(runs)) == (sorted(truth), [])


def test_sequence_numbers_wrap_and_still_count_losses():
    runs = decode(description() + sample(65_534, 0) + sample(65_535, 10_000) + sample(2, 40_000))
    assert marks(runs) == [("spot", 40_000, 2, False)]


@pytest.mark.parametrize("uptime_s", [0.5, 600, 3000, 4290])
def test_a_restart_is_a_break_and_not_a_loss(uptime_s):
    clock_us = round(uptime_s * 1e6)
    before = description(clock_us) + sample(clock_us // 10_000 % 65_536, clock_us)
    first, second = decode(before + description(250_000) + sample(25, 250_000))
    assert (second.after_break, second.lost) == (True, 0)
    assert second.times[0] > first.times[0]


def test_an_old_description_is_not_used_after_a_restart():
    before = description(5_000_000) + sample(500, 5_000_000, 8)
    after = sample(1, 10_000, 8) + description(500_000, counts_per_unit=4)
    assert [run.values.item() for run in decode(before + after)] == [8, 2]


def test_a_changed_description_is_a_break():
    changed = description(10_000, unit="°C") + sample(1, 10_000)
    _, run = decode(description() + sample(0, 0) + changed)
    assert (run.after_break, run.layout.unit) == (True, "degC")


def test_additions_to_the_protocol_are_passed_over():
    [run] = decode(description(colour="red") + packet(9, b"news") + sample(0, 0, -7))
    assert run.values.item() == -7


def test_a_fault_shows_until_the_board_reports_it_mended():
    decoder = FramedDecoder()
    decoder.feed(packet(Kind.CONDITION, b'{"name":"thermal","fault":"missing"}'))
    assert "SDA and SCL" in decoder.problems["thermal"]
    decoder.feed(packet(Kind.CONDITION, b'{"name":"thermal"}'))
    assert decoder.problems == {}


@pytest.mark.parametrize(
    ("wire", "cause"),
    [
        (packet(Kind.SAMPLE, b"", version=2), "version 2 .* Upgrade fieldelm"),
        (packet(Kind.DESCRIPTION, b"{"), "describes sensor 0 wrongly"),
        (packet(Kind.DESCRIPTION, b'{"name":"\xff"}'), "describes sensor 0 wrongly"),
        (packet(Kind.DESCRIPTION, b'{"x":' + b"[" * 100_000), "describes sensor 0 wrongly"),
        (description(unit="furlongs"), "Unknown unit 'furlongs'"),
        (description(name="../up"), r"\$.name"),
        (description(rate_hz=0), "rate_hz"),
        (description(counts_per_unit=0), "counts_per_unit"),
        (description(channels=["a", "a"]), "name of its own"),
        (description(shape=[8, 8]), "either"),
        (description(channels=[], shape=[30_000, 30_000]), "at most 32,768"),
        (description(channels=["a", "b"]), "sends 2 bytes .* describes as 4"),
        (description(sensor=1) + description(), "two sensors named spot"),
        (description(sensor=8), "the most is 7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_board_that_speaks_wrongly_gives_the_cause_and_no_samples(wire, cause):
    decoder = FramedDecoder()
    assert decoder.feed(wire + sample(0, 0)) == []
    assert re.search(cause, decoder.problems[""])


def test_the_encoder_refuses_what_the_decoder_would():
    with pytest.raises(FieldelmError, match="at most 32,768"):
        FramedEncoder([EncodedSensor("thermal", Layout(pixel_names(40_000), (200, 200)), 8)])
    with pytest.raises(FieldelmError, match="up to 8 sensors"):
        FramedEncoder([MOTION] * 9)
