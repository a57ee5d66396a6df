"""The `pucg` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from types import ModuleType

from pucg.version import __version__

COMMANDS = {
    "demo": "run the paper's equalizer in a flowgraph",
    "equalize": "get the symbols from a recording",
    "send": "turn a file into a recording of packets",
    "receive": "get the bytes back from a recording of packets",
    "identify": "find the filter or nonlinear model that turns one recording into another",
    "sweep": "plot learning curves, symbol error rates, or the cost of partial updates",
    "reproduce": "reproduce the paper's figures and table",
    "bench": "time each feature against the best other program",
    "soak": "run a filter and an equalizer through faults in their input, for a long time",
    "grc": "open GNU Radio Companion with these blocks",
    "examples": "copy the example flowgraphs and labs to a folder",
    "doctor": "check the installation",
}
# By name, since Windows has no SIGHUP and only Windows has SIGBREAK.
ENDINGS = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"


def _run(module: ModuleType, arguments: argparse.Namespace) -> int:
    """Where the result goes to standard output, all that is printed goes to standard error."""
    from pucg.files.pipes import is_standard_output

    output = vars(arguments).get("output")
    with redirect_stdout(sys.stderr if output and is_standard_output(output) else sys.stdout):
        status = module.run(arguments) or 0
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has no Greek
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="pucg", description="Adaptive filters for GNU Radio.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # Ending by an exception lets staged files be removed.
    endings = [
        each
        for each in signal.Signals
        if each.name in ENDINGS and signal.getsignal(each) != signal.SIG_IGN
    ]
    previous = {each: signal.signal(each, signal.default_int_handler) for each in endings}
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            # Only the chosen command is imported: the others may need what is not installed.
            if name in argv[:1]:
                module = import_module(f"pucg.cli.{name}")
                module.add_arguments(command)
        arguments = parser.parse_args(argv)
        return _run(module, arguments)
    except BrokenPipeError:
        # The reader has had enough. End as other programs do, with nothing for Python to flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except KeyboardInterrupt:
        print("pucg: interrupted", file=sys.stderr)
        return 130
    except ModuleNotFoundError as error:
        missing = "GNU Radio" if error.name in ("pmt", "gnuradio") else error.name
        message = f"this command needs {missing}; see `pucg doctor`"
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError:
        message = "there is not enough memory"
    except (ValueError, TypeError, RuntimeError) as error:
        message = str(error)
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
    print(f"pucg: {message}", file=sys.stderr)
    return 1
