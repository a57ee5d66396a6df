"""pucg send"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from time import sleep
from types import SimpleNamespace
from typing import Any

import numpy as np

from pucg.cli.common import (
    add_force,
    add_rate_options,
    end_on_interrupt,
    print_summary,
    progress,
    sample_rate,
    samples_a_symbol,
)
from pucg.files.outputs import Facts, Outputs, signal_writer
from pucg.files.pipes import Pipe, is_pipe
from pucg.files.transfer import Splitter, largest_part, numbered_packets
from pucg.packets.code import RATES
from pucg.packets.format import CONSTELLATIONS
from pucg.packets.transmitter import PacketTransmitter
from pucg.settings import checks

USUAL_REPAIR = 10
# For which more bytes are awaited after the first, since larger groups repair better.
GATHERING_SECONDS = 0.1
BYTES: Any = SimpleNamespace(size=1, decode=bytes)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="any bytes, or - for a pipe")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="the recording, or - for a pipe"
    )
    parser.add_argument(
        "--format",
        choices=["cf32", "ci16", "cs8", "cu8"],
        help="the sample format (default: the extension's)",
    )
    add_rate_options(parser, 2)
    parser.add_argument(
        "--constellation", choices=CONSTELLATIONS, default="qpsk", help="(default: qpsk)"
    )
    parser.add_argument(
        "--code",
        choices=[*RATES, "none"],
        type=str.lower,
        default=RATES[0],
        help="the LDPC code's rate (default: 1/2); none is 0.2.0's format, with no repair",
    )
    parser.add_argument(
        "--repair",
        type=float,
        metavar="PERCENT",
        help=f"repair packets, to make up for lost ones (default: {USUAL_REPAIR})",
    )
    parser.add_argument(
        "--packet-size",
        type=int,
        default=1000,
        help="bytes of the file in each packet (default: 1000)",
    )
    parser.add_argument(
        "--gap", type=int, default=32, help="symbols of silence round each packet (default: 32)"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_force(parser)


def _arriving(path: Path, most: int) -> Iterator[tuple[bytes, bool]]:
    """A pipe's bytes as they come, and whether they are the last."""
    pipe, last = Pipe(path, BYTES), False
    end_on_interrupt(pipe)
    while not last:
        data = bytes(pipe.read(1, most))
        last = not data
        if 0 < len(data) < most:
            sleep(GATHERING_SECONDS)
            data += bytes(pipe.read(0, most - len(data)))
        last |= pipe.ended
        yield data, last


def _packets(path: Path, splitter: Splitter | None, part: int) -> Iterator[bytes]:
    if splitter and is_pipe(path):
        yield from splitter.of_stream(_arriving(path, splitter.window))
        return
    # Version 1 puts the file's size and CRC in each packet, so it must have all of a pipe first.
    with TemporaryFile() if is_pipe(path) else path.open("rb") as file:
        if is_pipe(path):
            file.writelines(data for data, _ in _arriving(path, 2**20))
        yield from splitter.of_file(file) if splitter else numbered_packets(file, part)


def run(arguments: Namespace) -> None:
    rate, code = sample_rate(arguments), None if arguments.code == "none" else arguments.code
    transmitter = PacketTransmitter(
        arguments.constellation, samples_a_symbol(arguments, rate), code
    )
    largest = largest_part(2 if code else 1)
    part = checks.whole_number("--packet-size", arguments.packet_size, 1, largest)
    if arguments.repair and not code:
        raise ValueError("--code none sends version 1, which has no repair packets")
    repair = USUAL_REPAIR if arguments.repair is None else arguments.repair
    splitter = Splitter(part, checks.number("--repair", repair, 0, 1000) / 100) if code else None
    silence = checks.whole_number("--gap", arguments.gap, 0, 2**14)
    gap = np.zeros(round(silence * transmitter.sps), np.complex64)
    packets, samples = 0, len(gap)

    def status() -> str:
        return f"{packets} packets"

    with Outputs(arguments.force, [arguments.file]) as outputs:
        bursts = map(transmitter.modulate, _packets(arguments.file, splitter, part))
        with signal_writer(
            outputs, arguments.output, gap.dtype, Facts(rate), arguments.format, peak=1.0
        ) as write:
            write(gap)
            for burst in progress(bursts, 0, status):
                write(burst)
                write(gap)
                packets, samples = packets + 1, samples + len(burst) + len(gap)
        outputs.commit()
    summary = {"packets": packets, "repair_packets": splitter and splitter.repair_packets}
    print_summary(
        summary | {"samples": samples, "length_seconds": rate and samples / rate}, arguments.json
    )
