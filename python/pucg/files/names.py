"""What radios' programs say of a recording in its name."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from pucg.recording import Recording

GQRX = re.compile(r"^gqrx_(?P<time>\d{8}_\d{6})_(?P<hertz>\d+)_(?P<rate>\d+)_fc$")
SATDUMP = re.compile(
    r"(?P<time>\d{4}(-\d\d){2}_\d\d(-\d\d){2})(-\d+)?_(?P<rate>\d+)SPS_(?P<hertz>\d+)Hz"
)
_PROGRAMS = (
    GQRX,
    SATDUMP,
    re.compile(r"^baseband_(?P<hertz>\d+)Hz_"),  # SDR++, whose time is local
    re.compile(r"^SDRSharp_(?P<time>\d{8}_\d{6})Z_(?P<hertz>\d+)Hz_IQ"),
    re.compile(r"_(?P<megahertz>\d+(\.\d+)?)M_(?P<kilorate>\d+(\.\d+)?)k$"),  # rtl_433
)


def with_named_facts(recording: Recording, path: Path) -> Recording:
    """What the file's contents say comes first."""
    said = next((found.groupdict() for each in _PROGRAMS if (found := each.search(path.stem))), {})
    time = None
    with suppress(KeyError, ValueError):
        digits = re.sub(r"\D", "", said["time"])
        time = datetime.strptime(digits, "%Y%m%d%H%M%S").replace(tzinfo=timezone.utc)
    rate = float(said.get("rate") or f"{said.get('kilorate', 0)}e3")
    frequency = float(said.get("hertz") or f"{said.get('megahertz', 0)}e6")
    return replace(
        recording,
        rate=recording.rate or rate or None,
        frequency=frequency if frequency and recording.frequency is None else recording.frequency,
        time=recording.time or time,
    )
