"""pucg examples"""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pucg.resources import EXAMPLES


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a new folder, to copy them to")


def run(arguments: Namespace) -> None:
    shutil.copytree(
        EXAMPLES, arguments.folder, ignore=shutil.ignore_patterns("*.py", "__pycache__")
    )
    print(f"Copied to {arguments.folder}; open one with `pucg grc FILE`.")
