"""pucg receive"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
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
from pucg.files.outputs import Outputs
from pucg.files.transfer import Assembler
from pucg.packets.receiver import FEWEST_SPS, Packet, PacketReceiver
from pucg.packets.search import PacketScout
from pucg.receivers.capture import Capture

NAMED_RUNS = 20


def add_arguments(parser: ArgumentParser) -> None:
    add_capture_options(parser, 2)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file of bytes")
    parser.add_argument("--partial", action="store_true", help="keep it if packets are missing")
    add_reading_options(parser)


def _packets(capture: Capture, way: float | None, receiver: PacketReceiver) -> Iterator[Packet]:
    for piece in progress(
        capture.samples(way), capture.recording.count * receiver.sps / capture.sps
    ):
        yield from receiver.process(piece)
    yield from receiver.flush()


def _fault(assembler: Assembler, failed: int) -> str | None:
    if not assembler.numbered:
        return f"{failed} packets were damaged" if failed else None
    if runs := assembler.missing():
        named = [
            str(first) if first == last else f"{first}-{last}" for first, last in runs[:NAMED_RUNS]
        ]
        count, more = (
            sum(last + 1 - first for first, last in runs),
            ", ..." * (len(runs) > NAMED_RUNS),
        )
        return f"{count} missing of the packets, numbered from 0: {', '.join(named)}{more}"
    return None if assembler.is_whole() else "the file does not pass its CRC"


def run(arguments: Namespace) -> None:
    capture = open_capture(arguments)
    if capture.sps < FEWEST_SPS:
        raise ValueError(
            f"packets need at least {FEWEST_SPS} samples a symbol, not {capture.sps:g}"
        )
    capture, rate = replace(capture, raw=True), capture.recording.rate
    with Outputs(arguments.force, capture.recording.files) as outputs:
        with outputs.stage(arguments.output).open("w+b") as file:
            found = capture.search(lambda sps: PacketScout(sps, arguments.backend))
            if not found:
                seen = "the signal is too weak, or is not these packets"
                cause = seen if capture.centres else "the spectrum shows no signal of that width"
                raise ValueError(
                    f"{arguments.recording}: no packet found: {cause}; check the symbol rate"
                )
            way, assembler, sums = found[0], Assembler(file), np.zeros(3)
            receiver = PacketReceiver(capture.sps_of(way), backend=arguments.backend)
            for packet in _packets(capture, way, receiver):
                assembler.add(packet.data)
                sums += packet.snr_db, packet.frequency, packet.clock_ppm
            fault, size = _fault(assembler, receiver.failed), file.seek(0, 2)
        if not fault or arguments.partial:
            outputs.commit()

    snr_db, frequency, ppm = (sums / max(1, receiver.received)).tolist()
    offset = (way or 0) * capture.sps + frequency
    summary: dict[str, Any] = {
        "packets": receiver.received,
        "failed": receiver.failed,
        "bytes": size,
    }
    summary |= {"other_packets": assembler.others if assembler.numbered else None, "snr_db": snr_db}
    summary |= {"centre_hz": rate and offset * rate / capture.sps, "carrier_offset": offset}
    print_summary(summary | {"clock_ppm": ppm}, arguments.json)
    if fault:
        raise ValueError(fault + ("" if arguments.partial else "; --partial keeps the rest"))
