"""Files as radios' programs and oscilloscopes write them."""

import gc
import os
import struct
import tarfile
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pmt
import pytest
import sigmf
import soundfile

from flowgraph import tag
from gnuradio import blocks, gr
from pucg.blocks.radio_tags import time_of
from pucg.files import sigmf_files
from pucg.files.sources import open_source
from saved import EQUALIZE, PAIRS, SENT, X, write_sigmf, write_text

pytestmark = pytest.mark.usefixtures("saved_link")
INT16 = np.round(PAIRS * 32768).astype("<i2")
ROUNDED = (INT16 / np.float32(32768)).view(np.complex64)[:, 0]
FORM = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 2, 48000, 192000, 4, 16)
AUXI = b"auxi" + struct.pack("<I8H16xI", 36, 2026, 3, 2, 17, 12, 30, 5, 0, 145_800_000)
TIME = datetime(2026, 3, 17, 12, 30, 5, tzinfo=timezone.utc)


def whole(name, *more):
    source = open_source(Path(name), *more)
    return source.read(0, source.count)


def refused(name):
    with pytest.raises(ValueError) as caught:
        open_source(Path(name))
    (line,) = str(caught.value).splitlines()
    return line


def write_wav(length, stated, after=b""):
    """Sparse, with the signal at both ends."""
    with open("x.wav", "wb") as file:
        file.write(b"RIFF----WAVE" + FORM + b"data" + struct.pack("<I", stated) + INT16.tobytes())
        file.seek(44 + length - INT16.nbytes)
        file.write(INT16.tobytes() + after)


@pytest.mark.parametrize(
    ("length", "stated", "after"),
    [
        (2**32 + 64000, 64000, b""),
        (2**33 + 64000, 64000, b"LIST\4\0\0\0INFO"),
        (2**32, 0, b""),
        (5 * 10**9, 0xFFFFFFFF, b""),
        (3 * 10**9, 0x7FFFF000, b""),
        (10**9, 0x2D2D2D2D, b""),
        (64000, 0x2D2D2D2D, b"\1"),
        (64000, 0, b""),
        (64000, 64000, b"TAG" + bytes(125)),
        (64000, 64000, b"ID3\4" + bytes(9000)),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_wav_whose_size_wrapped_or_was_never_filled_in(length, stated, after):
    write_wav(length, stated, after)
    source = open_source(Path("x.wav"))
    assert source.count == length // 4
    assert np.array_equal(source.read(source.count - len(X), len(X)), ROUNDED)
    os.remove("x.wav")


def test_a_wav_that_runs_on_past_its_size_is_refused():
    write_wav(64000, 32000)
    assert "32000 bytes longer than its header says" in refused("x.wav")
    write_wav(64000, 64000)
    Path("x.wav").write_bytes(2 * Path("x.wav").read_bytes())
    assert "longer than its header says" in refused("x.wav")


@pytest.mark.parametrize(
    ("size", "count"), [(INT16.nbytes, len(X)), (INT16.nbytes, 0), (INT16.nbytes, 7), (0, 0)]
)
def test_rf64_keeps_its_tuning_whatever_its_count(size, count):
    sizes = b"ds64" + struct.pack("<IQQQI", 28, size and size + 116, size, count, 0)
    head = b"RF64\xff\xff\xff\xffWAVE" + sizes + FORM + AUXI + b"data\xff\xff\xff\xff"
    Path("x.wav").write_bytes(head + INT16.tobytes())
    source = open_source(Path("x.wav"))
    assert (source.rate, source.frequency, source.time) == (48000, 145.8e6, TIME)
    assert np.array_equal(whole("x.wav"), ROUNDED)


@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_lossy_audio_is_the_same_wherever_it_is_read(suffix):
    if suffix.upper() not in soundfile.available_formats():
        pytest.skip("this libsndfile is too old")
    tone = 0.5 * np.sin(0.1 * np.arange(300_000))
    with soundfile.SoundFile(f"x.{suffix}", "w", 48000, 1) as file:
        for piece in np.split(tone, 10):
            file.write(piece)
    source = open_source(Path(f"x.{suffix}"))
    samples = np.concatenate(list(source.pieces(0, 7777)))
    assert source.rate == 48000 and np.std(samples - tone) < 0.01
    np.testing.assert_allclose(samples, soundfile.read(f"x.{suffix}")[0], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "data", "facts"),
    [
        ("x.c64", X, (None, None, None)),
        ("2026-03-17_12-30-05_6000000SPS_1701300000Hz.cf32", X, (6e6, 1701.3e6, TIME)),
        ("2026-03-17_12-30-05_6000000SPS_1701300000Hz.f32", X, (6e6, 1701.3e6, TIME)),
        ("2026-03-17_12-30-05_6000000SPS_1701300000Hz.s16", INT16, (6e6, 1701.3e6, TIME)),
        ("g001_433.92M_250k.cs16", INT16, (250e3, 433.92e6, None)),
        ("gqrx_20261399_123005_145800000_48000_fc.raw", X, (48000, 145.8e6, None)),
        ("baseband_137900000Hz_12-30-05_17-03-2026.wav", None, (48000, 137.9e6, None)),
        ("SDRSharp_20260317_123005Z_137900000Hz_IQ.wav", None, (48000, 137.9e6, TIME)),
        ("qpsk_2sps_1000Hz.cf32", X, (None, None, None)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_programs_put_in_a_name(name, data, facts):
    soundfile.write(name, INT16, 48000) if data is None else data.tofile(name)
    source = open_source(Path(name))
    assert (source.rate, source.frequency, source.time) == facts
    np.testing.assert_allclose(whole(name), X, atol=1e-4)


def test_format_beats_the_extension_but_not_a_header(run):
    X.tofile("x.f32"), INT16.tofile("x.bin"), SENT.tofile("sent.bin"), np.save("x.npy", X)
    assert run(f"equalize x.f32 --format cf32 {EQUALIZE}")["ser"] == 0
    assert run(f"equalize x.bin --format ci16 {EQUALIZE}")["ser"] == 0
    INT16.tofile("int.cf32")
    assert run(f"equalize int.cf32 --format ci16 {EQUALIZE}")["ser"] == 0
    np.savetxt("x.csv", PAIRS, delimiter=",")
    for pair, name in ("x.cf32 x.bin", "ci16"), ("x.csv x.f32", "cf32"):
        assert run(f"identify {pair} --format {name}")["cancellation_db"] > 60
    os.rename("x.npy", "renamed.cf32")
    assert np.array_equal(whole("renamed.cf32", "cf32"), X)


def write_meta(detached=False, tags=(), close=True):
    sink = blocks.file_meta_sink(
        8, "x.cf32", 1e6, 1, blocks.GR_FILE_FLOAT, True, 1000, pmt.make_dict(), detached
    )
    sink.set_unbuffered(True)
    top = gr.top_block()
    top.connect(blocks.vector_source_c(X[:7500], False, 1, tags), sink)
    top.run()
    if close:
        sink.close()
    return sink


@pytest.mark.parametrize("detached", [False, True])
def test_file_meta_sink(detached):
    write_meta(detached)
    assert np.array_equal(whole("x.cf32"), X[:7500]) and open_source(Path("x.cf32")).rate == 1e6
    whole_seconds = int(TIME.timestamp())
    tags = [
        tag(0, "rx_time", time_of(whole_seconds, 0)),
        tag(0, "rx_freq", pmt.from_double(1e8)),
        tag(2500, "rx_time", time_of(whole_seconds, 2863e-6)),
    ]
    write_meta(detached, tags)
    assert "2 parts, with a gap in time at sample 2500" in refused("x.cf32")
    second = open_source(Path("x.cf32:@2"))
    assert (second.frequency, second.time) == (1e8, TIME + timedelta(microseconds=2863))
    assert np.array_equal(whole("x.cf32:@2"), X[2500:7500])
    os.truncate("x.cf32", 30000)
    assert "truncated" in refused("x.cf32")


def test_damage_to_a_file_meta_sinks_header_gets_one_line_or_does_no_harm():
    write_meta()
    data = Path("x.cf32").read_bytes()
    for at in range(10, 149):
        Path("y.cf32").write_bytes(data[:at] + b"9" + data[at + 1 :])
        try:
            assert np.array_equal(whole("y.cf32"), X[:7500])
        except ValueError:
            assert refused("y.cf32").startswith("y.cf32: ")


def test_a_file_meta_sink_that_was_never_closed():
    sink = write_meta(close=False)
    assert np.array_equal(whole("x.cf32"), X[:7500])
    sink.close()


def capture(start, frequency=None, seconds=None, index=None):
    time = seconds and f"2026-03-17T12:30:{seconds}Z"
    fields = {
        "sample_start": start,
        "frequency": frequency,
        "datetime": time,
        "global_index": index,
    }
    return {f"core:{key}": value for key, value in fields.items() if value is not None}


@pytest.mark.parametrize(
    ("second", "named"),
    [
        (capture(2000, 2e8), "a retune"),
        (capture(2000, 1e8, "05.002363"), "a gap in time"),
        (capture(2000, None, "09"), "a gap in time"),
        (capture(2000, index=2363), "a gap in time"),
        (capture(2000, 1e8, "05.002000400", 2000), None),
        (capture(2000, None, "05"), None),
        (capture(2000), None),
    ],
)
def test_sigmf_captures_are_joined_only_if_unbroken(second, named):
    write_sigmf("x", X, "cf32_le", captures=[capture(0, 1e8, "05.000000", 0), second])
    if named:
        assert f"2 parts, with {named} at sample 2000" in refused("x.sigmf-meta")
        assert np.array_equal(whole("x.sigmf-meta:@1"), X[:2000])
        assert np.array_equal(whole("x.sigmf-meta:@2"), X[2000:])
        assert open_source(Path("x.sigmf-meta:@2")).frequency == second.get("core:frequency", 1e8)
    assert np.array_equal(whole("x.sigmf-meta" + ":@all" * bool(named)), X)
    assert "no part '3'" in refused("x.sigmf-meta:@3")


def test_two_real_sigmf_channels_as_i_and_q():
    write_sigmf("x", INT16[:, ::-1].copy(), "ri16_le", **{"core:num_channels": 2})
    assert np.array_equal(whole("x.sigmf-meta:2,1"), ROUNDED)
    write_sigmf("x", X, "cf32_le", **{"core:num_channels": 2})
    assert "complex already" in refused("x.sigmf-meta:1,2")


@pytest.mark.parametrize("suffix", ["gz", "xz", "zip"])
def test_compressed_sigmf_archives_leave_nothing_behind(monkeypatch, tmp_path, suffix):
    (scratch := tmp_path / "scratch").mkdir()
    write_sigmf("x", X, "cf32_le")
    sigmf.fromfile("x.sigmf-meta").tofile(name := f"packed.sigmf.{suffix}")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert np.array_equal(whole(name), X)
    os.truncate(name, 9999)
    assert "truncated" in refused(name)
    gc.collect()
    assert not any(scratch.iterdir())


def test_an_archive_of_two_recordings_is_refused():
    with tarfile.open("two.sigmf", "w") as archive:
        for name in "ab":
            write_sigmf(name, X, "cf32_le")
            archive.add(f"{name}.sigmf-data"), archive.add(f"{name}.sigmf-meta")
    assert "holds 2 recordings" in refused("two.sigmf")


def test_a_sigmf_file_with_no_hash_is_not_read_to_be_opened(monkeypatch):
    write_sigmf("x", X, "cf32_le")
    for module in sigmf_files, sigmf.hashing:
        monkeypatch.delattr(module, "calculate_sha512")
    assert open_source(Path("x.sigmf-meta")).count == len(X)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_damage_to_any_byte_of_a_npy_header_gets_one_line_or_does_no_harm():
    np.save("x.npy", X)
    data = Path("x.npy").read_bytes()
    for at in range(128):
        for byte in b" 1":
            Path("y.npy").write_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
            try:
                assert np.array_equal(whole("y.npy"), X)
            except ValueError:
                assert refused("y.npy").startswith("y.npy: ")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("volts\n1.5\n2.5\n\n3.5\n", 4),
        ('volts\n1.5\n2.5\n""\n3.5\n', 4),
        ("1.5\n\n2.5\n3.5\n", 2),
        ("volts\n\n2.5\n3.5\n", 2),
        ("1.5\n\n\n2.5\n", 3),
        ("I,Q\n1.5,1\n,\n3.5,1\n", 3),
        ("\nvolts\n1.5\n2.5\n3.5\n\n\n", None),
        ("1.5\r\r\n2.5\r\r\n3.5\r\r\n", None),
        ("1.5\n# a remark\n2.5\n3.5\n", None),
    ],
)
def test_an_empty_cell_never_moves_the_samples(text, line):
    write_text(text)
    if line:
        assert f"line {line} is empty" in refused("x.csv")
    else:
        assert whole("x.csv").tolist() == [1.5, 2.5, 3.5]


SCOPES = {
    "keysight": ("x-axis,1,2\nsecond,Volt,Volt\n", "{t},{i},{q}", "1,2"),
    "rigol": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-3e-03,2e-06\n",
        "{k},{i},{q},",
        "CH1,CH2",
    ),
    "rigol, one": ("X,CH1,Start,Increment,\nSequence,Volt,-3e-03,2e-06\n", "{k},{i},", "CH1"),
    "siglent": (
        "Record Length,Analog:600\nSource,CH1,CH2\nVertical Units,CH1:V,CH2:V\nSecond,Volt,Volt\n",
        "{t},{i},{q}",
        "CH1,CH2",
    ),
    "lecroy": (
        "LECROYWR,1,Waveform\nSegments,1,SegmentSize,600\nSegment,TrigTime,TimeSinceSegment1\n"
        "#1,01-Jan-2024 10:00:00,0\nTime,Ampl\n",
        "{t},{i}",
        "Ampl",
    ),
    "no header": ("", "{t},{i}", "2"),
}


@pytest.mark.parametrize("scope", SCOPES)
def test_an_oscilloscopes_channels_by_name(scope):
    head, row, wanted = SCOPES[scope]
    rows = [row.format(k=k, t=f"{2e-6 * k:.6e}", i=i, q=q) for k, (i, q) in enumerate(PAIRS[:600])]
    write_text(head + "\n".join(rows))
    expected = X[:600] if "," in wanted else X[:600].real
    np.testing.assert_allclose(whole(f"x.csv:{wanted}"), expected, rtol=1e-6)
    assert "; add :" in refused("x.csv")
