"""Samples as text: a column of real or complex numbers, or I and Q."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

import numpy as np
from charset_normalizer import from_bytes

from pucg.files.columns import choose, choose_unnamed, combine, named_pair
from pucg.recording import Recording

Row = tuple[int, list[str]]  # with its line number

# Other encodings differ from UTF-8 only in letters, which no number has.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Rows that may come before the first sample.
_PREAMBLE = 200
# What programs write in place of a value.
_MISSING = re.compile(r"#?n/?a|null|none|-+|#\w+(/0)?[!?]", re.IGNORECASE)
_PLAIN = str.maketrans({",": ".", "−": "-", " ": None, "\xa0": None, "\t": None})


def _values(fields: list[str]) -> np.ndarray:
    text = "\n".join(fields).translate(_PLAIN)
    if "j" in text or re.search(r"\di", text):
        return np.array(
            [
                complex(field)
                for field in re.sub(r"(?<=\d)i", "j", text).replace("+-", "-").split("\n")
            ]
        )
    return np.array(text.split("\n"), float)


def _is_number(field: str) -> bool:
    try:
        return len(_values([field])) == 1 and not re.search(r"\d\s+\d", field)
    except ValueError:
        return False


def _is_comment(text: str) -> bool:
    return text.startswith(("#", "%")) and not _MISSING.match(text)


def _delimiter(file: TextIO) -> str:
    lines = [line.strip("\r\n") for line in islice(file, 2 * _PREAMBLE)]
    file.seek(0)
    numeric = [
        line for line in lines if len(re.findall(r"\d", line)) > len(re.findall("[A-Za-z]", line))
    ]
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;|,")
    try:
        return sniffer.sniff("\n".join(numeric[-50:]), "\t;|,").delimiter
    except csv.Error:  # one column, or columns lined up with spaces
        return " "


def _rows(file: TextIO, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(
        (line.lstrip("\ufeff") for line in file), delimiter=delimiter, skipinitialspace=True
    )
    try:
        for row in reader:
            while row and not row[-1].strip():
                row.pop()
            if row:
                yield reader.line_num, row
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} is not CSV text ({error})") from error


def _names(row: list[str]) -> list[str]:
    """A header may be a comment, and may have other separators than the values have."""
    first = row[0].lstrip("#% ")
    names = [name.strip() for name in ([first] if first or not row[0] else []) + row[1:]]
    words = re.findall(r"[^\s,;|]+", " ".join(names).rpartition(":")[2])
    return words if named_pair(words) and (len(words) == 2 or not named_pair(names)) else names


def _layout(head: list[Row], wanted: str | None) -> tuple[int, list[int], int, bool]:
    """The first row of samples, the columns to take, how many there are, and if they have names."""
    rows = [row for _, row in head]
    counts = [0 if _is_comment(row[0]) else sum(map(_is_number, row)) for row in rows]
    numeric = [at for at, count in enumerate(counts) if count]
    if not numeric:
        raise ValueError("holds no samples")
    usual = sorted(counts[at] for at in numeric)[len(numeric) // 2]
    first = next(at for at in numeric if counts[at] >= min(usual, len(rows[at])))
    width = len(rows[first])
    for at in reversed(range(first)):
        names = _names(rows[at])
        if named_pair(names) and (len(names) == width or at == first - 1):
            return (
                next(each for each in numeric if each > at),
                choose(names, wanted),
                len(names),
                True,
            )
    above = rows[first - 1] if first else []
    if len(above) == width and (
        counts[first - 1]
        or _MISSING.fullmatch(above[0].strip())
        or not any(map(str.isalpha, "".join(above)))
    ):
        first -= 1  # a damaged sample, to be reported
    elif above and len(names := _names(above)) == width:
        return first, choose(names, wanted), width, True
    last = rows[numeric[-1]][0]
    is_complex = _is_number(last) and _values([last]).dtype.kind == "c"
    return first, choose_unnamed(width, is_complex, wanted), width, False


def _parse(rows: list[Row], chosen: list[int], width: int) -> tuple[np.ndarray, str]:
    """The samples, and their text."""
    try:
        fields = [row[at] for _, row in rows for at in chosen]
        if max(len(row) for _, row in rows) <= width:
            table = _values(fields).reshape(len(rows), len(chosen))
            return combine(table, range(len(chosen))), "\n".join(fields)
    except (ValueError, IndexError) as error:
        if "complex already" in str(error):
            raise
    for line, row in rows:
        if len(row) > width:
            cause = "has decimal commas, or more values than the header"
        elif len(row) <= max(chosen):
            cause = "lacks a value"
        elif not all(_is_number(row[at]) for at in chosen):
            cause = "is not numbers"
        else:
            continue
        raise ValueError(f"line {line} {cause}: {' '.join(row)[:60]!r}")
    raise ValueError(f"lines {rows[0][0]} to {rows[-1][0]} are not numbers")


def _samples(file: TextIO, wanted: str | None) -> Iterator[np.ndarray]:
    delimiter = _delimiter(file)
    rows = _rows(file, delimiter)
    if not (head := list(islice(rows, 2 * _PREAMBLE))):
        return
    first, chosen, width, named = _layout(head, wanted)
    rows = (row for row in chain(head[first:], rows) if not _is_comment(row[1][0]))
    points = commas = False
    # With no names, "-0,25" could be I and Q, or minus a quarter; "1,250" could be over a thousand.
    split, grouped = delimiter == "," and not named and wanted is None and width == 2, True
    while some := list(islice(rows, 2**15)):
        samples, text = _parse(some, chosen, width)
        points, commas = points or "." in text, commas or "," in text
        split = split and not points and not commas and all(row[1][0].isdigit() for _, row in some)
        grouped = grouped and not (
            commas and re.search(r"\b0,|\d{4},|,(?!\d{3}$)", text, re.MULTILINE)
        )
        yield samples
    if split:
        raise ValueError("could be I,Q or decimal commas; add the header I,Q or use decimal points")
    if commas and (points or grouped):
        raise ValueError("its commas could be decimal or mark thousands; save it with no grouping")


def open_table(path: Path, wanted: str | None) -> Recording:
    with path.open("rb") as start:
        match = from_bytes(start.read(2**16), cp_isolation=_ENCODINGS).best()
    # Parsed once, into a spool: a bad line then stops the run before it starts.
    spool, is_complex = TemporaryFile(), False  # noqa: SIM115
    with path.open(
        encoding=match.encoding if match else "utf_8", errors="replace", newline=""
    ) as file:
        for samples in _samples(file, wanted):
            spool.write(samples.astype(np.complex64).data)
            is_complex |= samples.dtype.kind == "c"

    def read(start: int, count: int) -> np.ndarray:
        spool.seek(8 * start)
        samples = np.frombuffer(spool.read(8 * count), np.complex64)
        return (samples if is_complex else samples.real).copy()

    return Recording(spool.tell() // 8, read)
