"""pucg grc"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pucg.blocks.companion import open_companion


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("flowgraphs", type=Path, nargs="*", help=".grc files to open")


def run(arguments: Namespace) -> int:
    return open_companion([path.resolve(strict=True) for path in arguments.flowgraphs])
