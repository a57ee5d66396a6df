"""pucg send and pucg receive."""

import json
import os
import signal
import struct
import subprocess
import sys
import tracemalloc
from binascii import crc32
from io import BytesIO
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest

import pucg
from helpers import rotated
from pucg.cli import main
from pucg.files.inbox import Inbox
from pucg.files.transfer import Splitter
from pucg.packets.listener import Listener
from pucg.signals import fading, noise

DATA = np.random.default_rng(0).bytes(5500)
COMMAND = [sys.executable, "-m", "pucg"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").write_bytes(DATA)


def packets_of(data, part=1000, repair=0.1):
    return list(Splitter(part, repair).of_file(BytesIO(data)))


def on_air(packets, sps=2, gap=100):
    transmitter = pucg.PacketTransmitter(sps=sps)
    return np.concatenate([np.pad(transmitter.modulate(each), gap) for each in packets])


def filed(packets, partial=False):
    with Inbox(Path("copy"), True, partial, ()) as inbox:
        for packet in packets:
            inbox.add(packet)
        inbox.finish(0, False)
    return inbox


@pytest.mark.parametrize("size", [0, 1, 1000, 1001])
@pytest.mark.parametrize("options", ["", "--sps 3.7 --constellation 64qam --gap 0"])
def test_files_of_any_size_come_back(run, size, options):
    Path("file").write_bytes(DATA[:size])
    run(f"send file -o sent.sigmf-meta {options}")
    run(f"receive sent.sigmf-meta {options[:9]} -o copy")
    assert Path("copy").read_bytes() == DATA[:size]


def test_missing_packets_are_named(run, refusal, capsys):
    run("send file -o sent.npy --packet-size 500 --code none")
    parts = np.array_split(np.load("sent.npy"), 11)
    np.save("heard.npy", np.concatenate([parts[k] for k in (1, 2, 6, 5, 5, 7, 8, 9)]))
    assert "numbered from 0: 0, 3-4, 10" in refusal("receive heard.npy -o copy")
    assert main(["receive", "heard.npy", "-o", "copy", "--partial", "--json"]) == 1
    assert json.loads(capsys.readouterr().out.split("}")[-2] + "}")["bytes"] == 5500
    assert Path("copy").read_bytes()[2500:5000] == DATA[2500:5000]


def test_version_1_is_as_the_manual_states_it(run):
    run("send file -o sent.npy --packet-size 3000 --code none")
    receiver = pucg.PacketReceiver()
    assert [packet.data for packet in receiver.process(np.load("sent.npy")) + receiver.flush()] == [
        b"PUC\x01"
        + struct.pack(">IHII", number, 3000, 5500, crc32(DATA))
        + DATA[3000 * number :][:3000]
        for number in (0, 1)
    ]


def test_plain_packets_are_joined(run, refusal):
    np.save(
        "sent.npy",
        np.concatenate([pucg.PacketTransmitter().modulate(part) for part in (b"one ", b"two")]),
    )
    run("receive sent.npy -o copy")
    assert Path("copy").read_bytes() == b"one two"
    assert "no packet found" in refusal("receive sent.npy --sps 3 -o other")


def test_a_file_that_release_0_2_sent_is_received(run):
    run(f"receive {Path(__file__).with_name('file_version_1.cs8')} -o copy")
    assert Path("copy").read_text() == "This file was sent by gr-pucg 0.2.0, in three packets.\n"


def test_version_2_is_as_the_manual_states_it():
    def times(a, b):
        """In GF(256), by the polynomial 0x11D."""
        return 0 if not b else (b & 1) * a ^ times(a << 1 ^ 0x11D * (a >> 7), b >> 1)

    def line(a, b, at):
        """The polynomial that is a at 0 and b at 1."""
        return bytes(p ^ times(p ^ q, at) for p, q in zip(a, b, strict=True))

    check, parts = crc32(b"gr-pucg"), [b"gr-p", b"ucg\0"]
    assert packets_of(b"gr-pucg", 5, 1.0) == [
        b"PUC\2" + struct.pack(">IIIIBB", check, 0, 7, check, number, 1) + share
        for number, share in enumerate([*parts, line(*parts, 2), line(*parts, 4)])
    ]


@pytest.mark.parametrize("seed", range(5))
def test_any_large_enough_share_gives_the_file(seed):
    rng = np.random.default_rng(seed)
    packets = packets_of(data := rng.bytes(20_001), 200, 1.5)
    chosen = [packets[k] for k in rng.permutation(len(packets))[:101]]
    assert filed(chosen).files == 1 and Path("copy").read_bytes() == data
    assert "at least 1 more packets" in filed(chosen[1:]).faults[0]


@pytest.mark.parametrize(
    "lost",
    [
        lambda n: (n > 300) & (n < 395),
        lambda n: n % 20 == 0,
        lambda n: np.random.default_rng(0).random(len(n)) < 0.04,
    ],
    ids=["a fade", "steady", "random"],
)
def test_losses_are_spread_over_the_groups(lost):
    packets = packets_of(data := np.random.default_rng(0).bytes(100_000), 100)
    assert len(packets) == 1100
    assert not filed(packets[k] for k in np.flatnonzero(~lost(np.arange(1100)))).faults
    assert Path("copy").read_bytes() == data


def test_a_second_sending_fills_the_gaps_and_gives_no_second_file():
    packets = packets_of(DATA)
    assert filed(packets[::2] + packets[1::2] + packets).names == [Path("copy")]


def test_gaps_are_named_and_kept_on_request():
    packets = packets_of(DATA[:5000])
    (fault,) = filed(packets[:1] + packets[3:]).faults
    assert "2000 missing of its 5000 bytes, numbered from 0: 1000-2999" in fault
    assert not Path("copy").exists() and filed(packets[:1] + packets[3:], partial=True).faults
    assert Path("copy").read_bytes() == DATA[:1000] + bytes(2000) + DATA[3000:5000]


def test_forged_and_damaged_packets_give_no_file():
    rng, forged = np.random.default_rng(0), []
    for packet in packets_of(DATA, 20, 3):
        changed = bytearray(packet)
        changed[rng.integers(4, 22)] = rng.integers(256)
        forged.append(bytes(changed[: rng.integers(10, 60)]))
    inbox = filed(forged)
    assert inbox.faults and os.listdir() == ["file"]


def test_every_file_is_kept_and_only_the_named_one_replaced(run, refusal, capsys):
    first, second = packets_of(DATA), packets_of(DATA[::-1])
    np.save("x.npy", on_air(packets_of(DATA[:3000])[-2:] + first + second))
    Path("copy.bin").write_text("old"), Path("copy-2.bin").write_text("mine")
    assert "exists" in refusal("receive x.npy -o copy.bin")
    assert main(["receive", "x.npy", "-o", "copy.bin", "--force"]) == 0
    assert "had begun before the capture" in capsys.readouterr().err
    kept = [Path(f"copy{number}.bin").read_bytes() for number in ("", "-2", "-3")]
    assert kept == [DATA, b"mine", DATA[::-1]]
    np.save("x.npy", on_air(first + second[:3]))
    assert main(["receive", "x.npy", "-o", "other"]) == 1 and Path("other").read_bytes() == DATA


@pytest.mark.parametrize(("sps", "drift"), [(4, 0.1), (4, -0.3), (2, 0.2)])
def test_a_drifting_carrier_is_followed(run, sps, drift):
    rng = np.random.default_rng(0)
    sent = [rng.bytes(300) for _ in range(150)]
    x = on_air(sent, sps, 500)
    x = x * np.exp(1j * np.pi * drift / sps * np.arange(len(x)) ** 2 / len(x))
    np.save("x.npy", x := x + noise(rng, len(x), 0.39 * sps / 10**0.4))
    assert run(f"receive x.npy --sps {sps} -o copy")["failed"] == 0
    assert Path("copy").read_bytes() == b"".join(sent)


def test_the_listener_finds_a_signal_that_moves_however_the_input_is_cut():
    rng, sent = np.random.default_rng(0), [bytes([k] * 200) for k in range(6)]
    parts = [rotated(on_air(sent[k : k + 2], 8), at) for k, at in ((0, 0.2), (2, -0.3), (4, 0.01))]
    x = np.concatenate([np.pad(part, (50_000, 40_000)) for part in parts])
    x, results = (x + noise(rng, len(x), 0.39 * 8 / 10**0.5)).astype(np.complex64), []
    for cuts in [], np.sort(rng.integers(len(x), size=50)):
        listener = Listener(8)
        found = [packet for piece in np.split(x, cuts) for packet in listener.process(piece)]
        results.append([(each.data, each.start) for each in found + listener.flush()])
    assert results[0] == results[1] and [data for data, _ in results[0]] == sent


@pytest.mark.parametrize("side", [1, -1])
def test_real_audio_is_received_on_either_sideband(run, side):
    np.save("x.npy", rotated(on_air(packets_of(DATA), 10), side * 0.15).real)
    run("receive x.npy --sps 10 -o copy")
    assert Path("copy").read_bytes() == DATA


@pytest.mark.parametrize(
    ("size", "doppler"),
    [
        (100_000, 1e-4),
        *(pytest.param(10**6, each, marks=pytest.mark.slow) for each in (1e-5, 1e-3)),
    ],
)
@pytest.mark.parametrize(("k", "snr_db", "repair"), [(10, 8, 10), (0, 14, 30)])
def test_a_file_crosses_a_fading_link_through_pipes(k, snr_db, repair, size, doppler):
    rng = np.random.default_rng(0)
    sending = [*COMMAND, "send", "-", "-o", "-", "--repair", str(repair)]
    x = np.frombuffer(subprocess.check_output(sending, input=(data := rng.bytes(size))), "c8")
    gains = (k**0.5 + fading(rng, doppler, np.arange(len(x)) / 2)) / (k + 1) ** 0.5
    x = rotated(x * gains, 0.004) + noise(rng, len(x), 2 * x.var() / 10 ** (snr_db / 10))
    samples = np.round(127.5 + 50 * x.view(float)).clip(0, 255).astype("u1").tobytes()
    receiving = [*COMMAND, "receive", "-", "--format", "cu8", "-o", "-"]
    assert subprocess.check_output(receiving, input=samples) == data


def test_bytes_come_out_while_the_pipes_are_open():
    sending = subprocess.Popen(
        [*COMMAND, "send", "-", "-o", "-", "--format", "cs8"], stdin=PIPE, stdout=PIPE
    )
    command = [*COMMAND, "receive", "-", "--format", "cs8", "-o", "-"]
    with sending, subprocess.Popen(command, stdin=sending.stdout, stdout=PIPE) as receiving:
        for line in b"one\n", b"two\n":
            sending.stdin.write(line), sending.stdin.flush()
            assert receiving.stdout.readline() == line
        sending.stdin.close()
        assert receiving.stdout.read() == b"" and receiving.wait() == sending.wait() == 0
    assert os.listdir() == ["file"]


def test_ctrl_c_keeps_what_is_complete():
    x = on_air(packets_of(DATA) + packets_of(DATA[::-1])[:2]).astype(np.complex64)
    command = [*COMMAND, "receive", "-", "--format", "cf32", "-o", "copy"]
    with subprocess.Popen(command, stdin=PIPE, stderr=PIPE) as receiving:
        receiving.stdin.write(x.tobytes()), receiving.stdin.flush()
        while not Path("copy").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                receiving.wait(0.05)
        receiving.send_signal(signal.SIGINT)
        assert receiving.wait() == 1 and b"a file is incomplete" in receiving.stderr.read()
    assert Path("copy").read_bytes() == DATA and sorted(os.listdir()) == ["copy", "file"]


def test_version_1_cannot_have_repair_packets(refusal):
    assert "no repair" in refusal("send file -o x.npy --code none --repair 20")


def test_a_long_stream_needs_no_more_memory_than_a_short_one():
    rng, splitter, peaks = np.random.default_rng(0), Splitter(1000, 0.1), []
    listener, idle = Listener(2), noise(rng, 10_000, 1e-3).astype(np.complex64)
    tracemalloc.start()
    try:
        with Inbox(Path(os.devnull), False, False, ()) as inbox:
            for packet in splitter.of_stream((rng.bytes(1000), k == 29) for k in range(30)):
                for heard in listener.process(np.append(on_air([packet]).astype("c8"), idle)):
                    inbox.add(heard.data)
                peaks.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert inbox.bytes == 30_000 and max(peaks[40:]) < max(peaks[:20]) + 200_000
