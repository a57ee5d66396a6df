"""Files as people save them."""

import os
import struct
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest
import sigmf
import soundfile
from scipy.io import savemat

from helpers import (
    QPSK,
    RECORDINGS,
    needs_recordings,
)
from pucg.files.sources import open_source
from pucg.settings.constellations import nearest
from saved import EQUALIZE, PAIRS, SENT, X, write_sigmf, write_text

pytestmark = pytest.mark.usefixtures("saved_link")


def chunk(name, data, size=None):
    return (
        name + struct.pack("<I", len(data) if size is None else size) + data + bytes(len(data) % 2)
    )


def write_wav(name, *chunks):
    form = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 2, 48000, 192000, 4, 16))
    Path(name).write_bytes(chunk(b"RIFF", b"WAVE" + form + b"".join(chunks)))


def write_sigmf_with_headers():
    captures = [
        {"core:sample_start": at, "core:header_bytes": size}
        for at, size in ((0, 4), (1000, 12), (5000, 3))
    ]
    parts = zip((4, 12, 3), np.split(X, [1000, 5000]), strict=True)
    data = b"".join(b"\x7f" * size + part.tobytes() for size, part in parts) + b"end"
    write_sigmf(
        "headers",
        np.frombuffer(data, "u1"),
        "cf32_le",
        captures=captures,
        **{"core:trailing_bytes": 3},
    )


def write_spreadsheet(name, delimiter, encoding, above):
    rows = "".join(f"{i:.7f}{delimiter}{q:.7f}\r\n" for i, q in PAIRS)
    Path(name).write_bytes((above + rows.replace(".", ",")).encode(encoding))


INT16 = np.round(PAIRS * 32768).astype("<i2").tobytes()
AUXI = chunk(b"auxi", struct.pack("<8H16xI", 2026, 3, 2, 17, 12, 30, 5, 250, 145_800_000))
GQRX = "gqrx_20260317_123005_145800000_48000_fc.raw"
WRITERS = {
    "x.cs8": lambda: np.round(PAIRS * 128).astype("i1").tofile("x.cs8"),
    "x.mat": lambda: savemat("x.mat", {"rx": X, "fs": 48000, "note": "text"}),
    "split.mat": lambda: savemat(
        "split.mat", {"Q": X.imag[:, None], "I": X.real[:, None]}, do_compression=True
    ),
    "two.mat:run.rx": lambda: savemat("two.mat", {"tx": SENT, "run": {"rx": X}}),
    "column.npy": lambda: np.save("column.npy", X[:, None]),
    "rows.npy:2": lambda: np.save("rows.npy", [0 * X, X]),
    "headers.sigmf-meta": write_sigmf_with_headers,
    "two.sigmf-meta:2": lambda: write_sigmf(
        "two", np.c_[0 * X, X], "cf32_le", **{"core:num_channels": 2}
    ),
    "chunks.wav": lambda: write_wav(
        "chunks.wav",
        *(
            chunk(b"kiwi", bytes(9)) + chunk(b"data", INT16[at : at + 2000])
            for at in range(0, len(INT16), 2000)
        ),
    ),
    "piped.wav": lambda: write_wav("piped.wav", chunk(b"data", INT16, 0xFFFFFFFF)),
    "tuned.wav": lambda: write_wav("tuned.wav", AUXI, chunk(b"data", INT16)),
    "large.wav": lambda: soundfile.write("large.wav", PAIRS, 48000, "PCM_24", format="RF64"),
    "x.flac": lambda: soundfile.write("x.flac", PAIRS, 48000),
    GQRX: lambda: X.tofile(GQRX),
    "swapped.csv": lambda: np.savetxt("swapped.csv", PAIRS[:, ::-1], delimiter=",", header="Q,I"),
    "spaces.txt": lambda: np.savetxt("spaces.txt", PAIRS[:, ::-1], "%16.7e", header="imag real"),
    "complex.csv": lambda: np.savetxt("complex.csv", X),
    "X.CSV": lambda: write_spreadsheet(
        "X.CSV", ";", "cp1252", "Messung 3, Gerät B;\r\n;\r\nI (µV);Q (µV)\r\n"
    ),
    "unicode.txt": lambda: write_spreadsheet("unicode.txt", "\t", "utf-16", "\r\nReal\tImag\r\n"),
    "x.ci16": lambda: np.round(PAIRS * 32768).astype("<i2").tofile("x.ci16"),
    "x.cu8": lambda: np.round(PAIRS * 127.5 + 127.5).astype("u1").tofile("x.cu8"),
    "x.bin --format cf32": lambda: X.tofile("x.bin"),
    "x.npy": lambda: np.save("x.npy", X.astype(">c16")),
    "pairs.npy": lambda: np.save("pairs.npy", np.asfortranarray(PAIRS)),
    "x.wav": lambda: soundfile.write("x.wav", PAIRS, 48000),
    "x.WAV": lambda: soundfile.write("x.WAV", PAIRS, 48000, "FLOAT"),
    "x.csv": lambda: np.savetxt("x.csv", PAIRS, delimiter=","),
    "x.sigmf-data": lambda: write_sigmf("x", X, "cf32_le"),
    "packed.sigmf": lambda: (
        write_sigmf("x", X, "cf32_le"),
        sigmf.fromfile("x.sigmf-meta").archive("packed.sigmf"),
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_result(run, name):
    WRITERS[name]()
    expected = run(f"equalize x.cf32 {EQUALIZE} -o expected.npy")
    assert expected["ser"] == 0 and expected["error_db"] < -15
    assert run(f"equalize {name} {EQUALIZE} -o found.npy")["error_db"] == pytest.approx(
        expected["error_db"], abs=0.1
    )
    assert np.array_equal(
        *(nearest(np.load(f"{which}.npy")[200:], QPSK) for which in ("found", "expected"))
    )
    samples = open_source(Path(name.split()[0]), *name.split()[2:]).read(0, len(X))
    np.testing.assert_allclose(
        samples, X, atol=1.5 * 2.0 ** (-8 if "8" in name[-1] else -15), rtol=0
    )


@pytest.mark.parametrize("kind", "cr")
@pytest.mark.parametrize(
    "number",
    [
        "i8",
        "u8",
        *(f"{n}_{end}" for n in ("f32", "f64", "i16", "u16", "i32", "u32") for end in ("le", "be")),
    ],
)
def test_every_sigmf_datatype(tmp_path, kind, number):
    bits, expected = int(number[1:3]), X if kind == "c" else X.real
    values = (PAIRS if kind == "c" else X.real).astype(float)
    if number[0] != "f":
        values = np.round((values + (number[0] == "u")) * 2 ** (bits - 1))
    write_sigmf(
        "x",
        values.astype(f"{'>' if 'be' in number else '<'}{number[0]}{bits // 8}"),
        f"{kind}{number}",
    )
    source = open_source(tmp_path / "x.sigmf-meta")
    assert (source.count, source.rate) == (len(X), 1e6)
    np.testing.assert_allclose(
        source.read(100, 500), expected[100:600], atol=max(2.0 ** (1 - bits), 1e-6)
    )


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1\n2,3e-1\n",
        "I,Q\n0.5,-1\n2,0.3",
        "\ufeff0.5,-1\r\n2,0.3\r\n",
        "\ufeffI,Q\r\n\r\n0.5,-1\r\n\r\n2,0.3\r\n,\r\n",
        '\n"real","imag"\n"0.5", "-1"\n 2 , 0.3 \n  \n',
        ",I,Q,note\n0,0.5,-1,first\n1,2,0.3,\n",
        "Q,I\n-1,0.5\n0.3,2\n",
        "# I,Q\n0.5,-1,\r2,0.3,\r",
        "I;Q\n0,5;-1\n2;0,3\n",
        "0.5;-1\n2;0.3\n",
        "0,5\t-1\n2\t0,3\n",
        'I,Q\n"0,5",-1\n2,"0,3"\n',
        "sep=;\nQ;I\n−1;0,5\n0,3;2\n",
        "# Q I\n-1,0.5\n0.3,2\n",
        "# Q,I\n# at 48 kHz\n-1 0.5\n0.3 2\n",
        "Capture 3\nSample rate,48000\n\ntime,Q,I\ns,V,V\n0,-1,0.5\n1e-3,0.3,2\n",
        "time,I,Q\n12:00:00,0.5,-1\n12:00:01,2,0.3\n",
        "I,Q,remark\n0.5,-1,some words here\n2,0.3,more words here\n",
        "0.5-1i\n2+0.3i\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    write_text(text)
    source = open_source(tmp_path / "x.csv")
    np.testing.assert_allclose(source.read(0, source.count), [0.5 - 1j, 2 + 0.3j], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("0,5\n-1,25\n", "decimal commas"),
        ("I;Q\n1,250;-2,500\n999;1,000\n", "thousands"),
        ("level\n0,5\n-1,25\n", "decimal commas"),
        ("0,5,1,5\n", "several signals"),
        ("I,Q\n0,5,1,5\n", "decimal commas"),
        ("time,volts\n0.0,1.5\n", "several signals ('time', 'volts')"),
        ("0.5,1\n0.7\n", "line 1 is not numbers"),
        ("I,Q\n" + 99 * "0.5,1\n" + "0.7\n", "line 101 lacks a value"),
        ("0.5,1\n,1\n", "line 2 is not numbers"),
        ("0.5,1\n#DIV/0!,1\n", "line 2 is not numbers"),
        ("volts\nabout 0.5\n1.5\n2.5\n", "line 2 has"),
        ("n/a\n0.5\n", "line 1 is not numbers"),
        ("I,Q\n", "no samples"),
    ],
)
def test_doubtful_csv_is_refused_by_name(refusal, text, named):
    write_text(text)
    assert named in refusal(f"equalize x.csv {EQUALIZE}")


def cut(path, count):
    os.truncate(path, os.path.getsize(path) - count)


@pytest.mark.parametrize(
    ("prepare", "command", "named"),
    [
        (lambda: cut("x.cf32", 3), "x.cf32", "truncated"),
        (lambda: (WRITERS["x.npy"](), cut("x.npy", 160)), "x.npy", "truncated"),
        (lambda: (WRITERS["x.wav"](), cut("x.wav", 400)), "x.wav", "truncated"),
        (lambda: (WRITERS["x.sigmf-data"](), cut("x.sigmf-data", 3)), "x.sigmf-meta", "truncated"),
        (lambda: (WRITERS["x.sigmf-data"](), os.remove("x.sigmf-data")), "x.sigmf-meta", "missing"),
        (
            lambda: write_sigmf("x", X, "cf32_le", **{"core:sha512": "0" * 128}),
            "x.sigmf-meta",
            "hash",
        ),
        (lambda: write_sigmf("x", X, "cf16_le"), "x.sigmf-meta", "unknown sample format"),
        (lambda: write_sigmf("x", X, "cf32"), "x.sigmf-meta", "unknown sample format"),
        (
            lambda: write_sigmf("x", X, "cf32_le", **{"core:num_channels": 2}),
            "x.sigmf-meta",
            "several signals",
        ),
        (lambda: X.tofile("x.bin"), "x.bin", "unknown sample format"),
        (lambda: savemat("x.mat", {"a": X, "b": X}), "x.mat", "several signals ('a', 'b')"),
        (lambda: savemat("x.mat", {"a": X, "b": X}), "x.mat:c", "no signal 'c'"),
        (lambda: (savemat("x.mat", {"a": X}), cut("x.mat", 99)), "x.mat", "truncated"),
        (lambda: (WRITERS["chunks.wav"](), cut("chunks.wav", 40)), "chunks.wav", "truncated"),
        (lambda: (WRITERS["large.wav"](), cut("large.wav", 600)), "large.wav", "truncated"),
        (lambda: write_text(""), "x.csv", "empty"),
        (lambda: X.tofile("x.csv"), "x.csv", "x.csv: "),
        (lambda: np.save("x.npy", [{}]), "x.npy", "not a plain"),
        (lambda: X[:0].tofile("x.cf32"), "x.cf32", "no samples"),
        (lambda: X[:10].tofile("x.cf32"), "x.cf32", "shorter"),
        (lambda: None, "absent.cf32", "No such file"),
        (lambda: None, "x.cf32 --taps 5000", "num_taps"),
        (lambda: None, "x.cf32 -o y.txt", "must end in"),
        (lambda: None, "x.cf32 -o y.npy --save-taps y.npy", "two results"),
        (lambda: None, "x.cf32 -o nowhere/y.npy", "no folder"),
        (lambda: None, "x.cf32 -o x.cf32 --force", "is an input"),
        (lambda: os.link("sent.cf32", "y.cf32"), "x.cf32 -o y.cf32 --force", "is an input"),
        (lambda: X.tofile("y.sigmf-data"), "x.cf32 -o y.sigmf-meta", "exists"),
        (lambda: (3 * SENT).tofile("sent.cf32"), "x.cf32 --constellation 16qam", "scale"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(refusal, prepare, command, named):
    prepare()
    assert named in refusal(f"equalize {command} {EQUALIZE}")


@needs_recordings
def test_a_kiwisdr_recording():
    source = open_source(RECORDINGS / "kiwisdr_iq.wav")
    assert (source.count, source.rate) == (51200, 12001)
    assert (32768 * source.read(0, 2)).tolist() == [-787 - 197j, -885 - 331j]


@pytest.mark.parametrize("name", ["tuned.wav", GQRX, "tuned.sigmf-meta"])
def test_results_keep_the_rate_frequency_and_time(run, name):
    capture = {
        "core:sample_start": 0,
        "core:frequency": 145.8e6,
        "core:datetime": "2026-03-17T12:30:05.25Z",
    }
    WRITERS.get(name, lambda: write_sigmf("tuned", X, "cf32_le", 48000, [capture]))()
    SENT[1200:].tofile("sent.cf32")
    start = run(f"equalize {name} {EQUALIZE} -o y.sigmf-meta")["start"]
    found, began = (
        open_source(Path("y.sigmf-meta")),
        datetime(2026, 3, 17, 12, 30, 5, 250000 * (name != GQRX), timezone.utc),
    )
    assert (found.rate, found.frequency) == (24000, 145.8e6) and start == pytest.approx(2402, abs=1)
    assert (found.time - began).total_seconds() == pytest.approx(start / 48000, abs=1e-6)


def test_a_valid_sigmf_file_brings_no_warning(recwarn):
    write_sigmf("x", X, "cf32_le", **{"antenna:gain": 3})
    assert open_source(Path("x.sigmf-meta")).count == len(X) and not recwarn


@pytest.mark.parametrize("at", [400, 8591, 8592, 20000])
@pytest.mark.parametrize(
    ("header", "line", "cause"),
    [
        ("I,Q", "# a note", None),
        ("I,Q", ",", "is empty"),
        ("I,Q", "0.5", "lacks a value"),
        ("I,Q", "1,2,3", "has decimal commas"),
        ("volts", "", "is empty"),
    ],
)
def test_a_line_deep_in_a_long_table_is_judged_as_an_early_one(at, header, line, cause):
    """Plain lines are read in batches, and these lie at the batches' edges."""
    values = np.arange(25000) - 0.25
    lines = [header, *(f"{value},{-value}" if "," in header else str(value) for value in values)]
    Path("long.csv").write_text("\n".join([*lines[:at], line, *lines[at:]]))
    if cause:
        with pytest.raises(ValueError, match=f"line {at + 1} {cause}"):
            open_source(Path("long.csv"))
    else:
        source = open_source(Path("long.csv"))
        np.testing.assert_array_equal(source.read(0, source.count), values * (1 - 1j))
