"""pucg send"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from pucg.cli.common import (
    add_force,
    add_rate_options,
    print_summary,
    progress,
    sample_rate,
    samples_a_symbol,
)
from pucg.files.outputs import Facts, Outputs, signal_writer
from pucg.files.transfer import LARGEST_PART, split
from pucg.packets.format import CONSTELLATIONS
from pucg.packets.receiver import PacketTransmitter
from pucg.settings.checks import whole_number


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="any bytes")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="the recording: .cf32, .npy or .sigmf-meta"
    )
    add_rate_options(parser, 2)
    parser.add_argument("--constellation", choices=CONSTELLATIONS, default="qpsk")
    parser.add_argument(
        "--packet-size", type=int, default=1000, help="bytes of the file in each (1000)"
    )
    parser.add_argument(
        "--gap", type=int, default=32, help="symbols of silence round each packet (32)"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_force(parser)


def run(arguments: Namespace) -> None:
    rate = sample_rate(arguments)
    transmitter = PacketTransmitter(arguments.constellation, samples_a_symbol(arguments, rate))
    part = whole_number("--packet-size", arguments.packet_size, 1, LARGEST_PART)
    gap = np.zeros(
        round(whole_number("--gap", arguments.gap, 0, 2**14) * transmitter.sps), np.complex64
    )
    packets, samples = 0, len(gap)
    with arguments.file.open("rb") as file, Outputs(arguments.force, [arguments.file]) as outputs:
        with signal_writer(outputs, arguments.output, gap.dtype, Facts(rate)) as write:
            write(gap)
            for burst in progress(map(transmitter.modulate, split(file, part)), 0):
                write(burst)
                write(gap)
                packets, samples = packets + 1, samples + len(burst) + len(gap)
        outputs.commit()
    print_summary(
        {"packets": packets, "samples": samples, "length_seconds": rate and samples / rate},
        arguments.json,
    )
