"""pucg receive"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pucg.cli.common import (
    add_capture_options,
    add_reading_options,
    open_capture,
    print_summary,
    progress,
)
from pucg.files.inbox import Inbox
from pucg.packets.format import FEWEST_SPS
from pucg.packets.listener import Listener
from pucg.packets.receiver import Packet


def add_arguments(parser: ArgumentParser) -> None:
    add_capture_options(parser, 2)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="the file of bytes, or - for a pipe"
    )
    parser.add_argument("--partial", action="store_true", help="keep files that have gaps")
    add_reading_options(parser)


def _packets(pieces: Iterable[np.ndarray], listener: Listener) -> Iterator[Packet]:
    for piece in pieces:
        yield from listener.process(piece)
    yield from listener.flush()


def run(arguments: Namespace) -> None:
    capture = open_capture(arguments, stretch_symbols=1)
    recording, sps = capture.recording, capture.sps
    if sps < FEWEST_SPS:
        raise ValueError(f"packets need at least {FEWEST_SPS} samples a symbol, not {sps:g}")
    listener, count, sums = Listener(sps, capture.centre, arguments.backend), 0, np.zeros(3)
    latest = ""

    def status() -> str:
        return f"{count} packets, {listener.failed} failed, {inbox.files} files{latest}"

    with Inbox(arguments.output, arguments.force, arguments.partial, recording.files) as inbox:
        total = 0 if recording.live else recording.count
        for packet in _packets(progress(recording.onwards().pieces(), total, status), listener):
            inbox.add(packet.data)
            count, latest = count + 1, f", SNR {packet.snr_db:.1f} dB"
            sums += packet.snr_db, packet.frequency, packet.clock_ppm
        if not count:
            raise ValueError(f"{arguments.recording}: no packet found: {_cause(listener)}")
        # What came through a pipe cannot be read again with --partial.
        inbox.finish(listener.failed, keep_plain=recording.live)

    snr_db, offset, ppm = (sums / count).tolist()
    summary: dict[str, Any] = {"packets": count, "failed": listener.failed, "bytes": inbox.bytes}
    names = [str(name) for name in inbox.names]
    summary |= {"files": names if arguments.json else ", ".join(names) or None}
    summary |= {"other_packets": inbox.others if inbox.files or inbox.others < count else None}
    summary |= {"snr_db": snr_db, "centre_hz": recording.rate and offset * recording.rate / sps}
    print_summary(summary | {"carrier_offset": offset, "clock_ppm": ppm}, arguments.json)
    if len(names) > 1:
        inbox.notes.append(f"there were {len(names)} files: {', '.join(names)}")
    for note in inbox.notes:
        print(f"pucg: {note}", file=sys.stderr)
    if inbox.faults:
        kept = arguments.partial or (recording.live and inbox.others == count)
        raise ValueError(". ".join(inbox.faults) + ("" if kept else "; --partial keeps the rest"))


def _cause(listener: Listener) -> str:
    if listener.failed:
        return f"{listener.failed} began, but were too weak or damaged"
    return "the signal is too weak, is not these packets, or has another symbol rate"
