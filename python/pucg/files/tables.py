"""Samples as text: a column of real or complex numbers, or I and Q."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
from charset_normalizer import from_bytes

from pucg.files.columns import choose, choose_unnamed, combine, named_pair
from pucg.files.raw import spooled
from pucg.recording import Recording

Row = tuple[int, list[str]]  # with its line number

# Other encodings differ from UTF-8 only in letters, which no number has.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Rows that may come before the first sample.
_PREAMBLE = 200
# Lines that are parsed at once.
_BATCH = 2**13
# What programs write in place of a value.
_MISSING = re.compile(r"#?n/?a|null|none|-+|#\w+(/0)?[!?]", re.IGNORECASE)
# Oscilloscopes put a row of these under the channels' names.
_UNIT = re.compile(r"\W*(sequence|seconds?|volts?|value|[mµun]?[sv])\W*", re.IGNORECASE)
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
    ] or [line for line in lines if re.search(r"\d", line)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;|,")
    try:
        return sniffer.sniff("\n".join(numeric[-50:]), "\t;|,").delimiter
    except csv.Error:  # one column, or columns lined up with spaces
        return " "


def _rows(lines: Iterable[str], before: int, delimiter: str, empty: list[int]) -> Iterator[Row]:
    """Of lines that follow so many others. Notes in `empty` the first line of each run of rows
    whose cells are all empty."""
    filled = True
    reader = csv.reader(
        (line.lstrip("\ufeff") for line in lines), delimiter=delimiter, skipinitialspace=True
    )
    try:
        for row in reader:
            cells = len(row)
            while row and not row[-1].strip():
                row.pop()
            if not row and cells > 1 and delimiter != " " and filled:
                empty.append(before + reader.line_num)
                filled = False
            if row:
                filled = True
                yield before + reader.line_num, row
    except csv.Error as error:
        raise ValueError(f"line {before + reader.line_num} is not CSV text ({error})") from error


def _names(row: list[str]) -> list[str]:
    """A header may be a comment, and may have other separators than the values have."""
    first = row[0].lstrip("#% ")
    names = [name.strip() for name in ([first] if first or not row[0] else []) + row[1:]]
    words = re.findall(r"[^\s,;|]+", " ".join(names).rpartition(":")[2])
    return words if named_pair(words) and (len(words) == 2 or not named_pair(names)) else names


def _channels(preamble: list[list[str]], width: int, wanted: str | None) -> list[str] | None:
    """An oscilloscope's names, which may lie some rows above the samples and run on past them."""
    rows = [[cell.strip() for cell in row[:width]] for row in preamble[::-1] if len(row) >= width]
    parts = set((wanted or "").split(","))
    for names in rows if wanted else ():
        # Keysight's channels are called 1, 2 and so on; elsewhere those count columns.
        if parts <= set(names) and (names[0] == "x-axis" or not any(map(str.isdigit, parts))):
            return names
    return rows[1] if len(rows) > 1 and all(map(_UNIT.fullmatch, rows[0])) else None


def _is_axis(cells: list[str]) -> bool:
    if len(cells) < _PREAMBLE // 2 or not all(map(_is_number, cells)):
        return False
    steps = np.diff(_values(cells).real)
    return bool(steps.min() > steps.max() / 2 > 0)


def _without_gaps(
    rows: Iterable[Row], header: int, width: int, empty: list[int], spacing: int = 0
) -> Iterator[Row]:
    """An empty cell would move every later sample. In one column it is a blank line, unless all
    the lines are double-spaced.
    """
    first = last = header
    for row in rows:
        line, first = row[0], first or row[0]
        while empty and empty[0] < first:
            del empty[0]
        if empty and empty[0] < line:
            raise ValueError(f"line {empty[0]} is empty, so a sample may be missing")
        if width == 1 and last:
            spacing = spacing or min(2, line - last)
            if line - last != spacing:
                blank = last + spacing if line - last > spacing else first + 1
                raise ValueError(f"line {blank} is empty, so a sample may be missing")
        last = line
        if not _is_comment(row[1][0]):
            yield row


def _layout(head: list[Row], wanted: str | None) -> tuple[int, list[int], int, bool]:
    """The first row of samples, the columns to take, how many there are, and if they have names."""
    rows = [row for _, row in head]
    numbers = [
        frozenset(at for at, cell in enumerate(row) if _is_number(cell) and not _is_comment(row[0]))
        for row in rows
    ]
    numeric = [at for at, some in enumerate(numbers) if some]
    if not numeric:
        raise ValueError("holds no samples")
    usual = Counter(numbers[at] for at in reversed(numeric)).most_common(1)[0][0]
    first = next(at for at in numeric if numbers[at] >= usual & set(range(len(rows[at]))))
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
    if channels := _channels(rows[:first], width, wanted):
        return first, choose(channels, wanted), width, True
    above = rows[first - 1] if first else []
    if (
        first > 1
        and numbers[first - 1]
        and not numbers[first - 2]
        and len(rows[first - 2]) == width
    ):
        first -= 1  # a damaged sample under the header, to be reported
    elif len(above) == width and (
        numbers[first - 1]
        or _MISSING.fullmatch(above[0].strip())
        or not any(map(str.isalpha, "".join(above)))
    ):
        first -= 1  # a damaged sample, to be reported
    elif above and len(names := _names(above)) == width:
        return first, choose(names, wanted), width, True
    if width == 2 and wanted is None and _is_axis([row[0] for row in rows[first:]]):
        raise ValueError("its first column rises as time does; add :2 to its name, or :1,2 for I,Q")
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


def _plain(lines: list[str], delimiter: str, width: int, dtype: type) -> np.ndarray | None:
    """The table, if each line is just `width` numbers, which NumPy reads 15 times as fast."""
    trailing = delimiter + "\r\n"
    lines = [line.rstrip(trailing) for line in lines]
    with suppress(ValueError):
        if lines and lines[0].strip():
            table: np.ndarray = np.loadtxt(
                lines, dtype, comments=None, delimiter=delimiter.strip(" ") or None, ndmin=2
            )
            return table if table.shape == (len(lines), width) else None
    return None


def _samples(file: TextIO, wanted: str | None) -> Iterator[np.ndarray]:
    delimiter = _delimiter(file)
    empty: list[int] = []
    if not (head := list(islice(_rows(file, 0, delimiter, empty), 2 * _PREAMBLE))):
        return
    first, chosen, width, named = _layout(head, wanted)
    header = head[first - 1][0] if named and not _is_comment(head[first - 1][1][0]) else 0
    points = commas = False
    # With no names, "-0,25" could be I and Q, or minus a quarter; "1,250" could be over a thousand.
    split, grouped = delimiter == "," and not named and wanted is None and width == 2, True
    dtype: type = float

    def parsed(rows: Iterator[Row]) -> Iterator[np.ndarray]:
        nonlocal points, commas, split, grouped, dtype
        while some := list(islice(rows, _BATCH)):
            samples, text = _parse(some, chosen, width)
            points, commas = points or "." in text, commas or "," in text
            split = split and not (points or commas) and all(row[1][0].isdigit() for _, row in some)
            grouped = grouped and not (
                commas and re.search(r"\b0,|\d{4},|,(?!\d{3}$)", text, re.MULTILINE)
            )
            dtype = complex if len(chosen) == 1 and samples.dtype.kind == "c" else float
            yield samples

    yield from parsed(_without_gaps(head[first:], header, width, empty))
    line, lines = head[-1][0], list(islice(file, _BATCH))
    spacing = min(2, line - head[-2][0]) if len(head) > 1 else 1
    while not (split or commas) and (table := _plain(lines, delimiter, width, dtype)) is not None:
        points = points or bool((table != table.round())[:, chosen].any())
        yield combine(table, chosen)
        line, lines = line + len(lines), list(islice(file, _BATCH))
    rest = _rows(chain(lines, file), line, delimiter, empty)
    yield from parsed(_without_gaps(rest, line, width, empty, spacing))
    if split:
        raise ValueError("could be I,Q or decimal commas; add the header I,Q or use decimal points")
    if commas and (points or grouped):
        raise ValueError("its commas could be decimal or mark thousands; save it with no grouping")


def open_table(path: Path, wanted: str | None) -> Recording:
    with path.open("rb") as start:
        match = from_bytes(start.read(2**16), cp_isolation=_ENCODINGS).best()
    with path.open(
        encoding=match.encoding if match else "utf_8", errors="replace", newline=""
    ) as file:
        return spooled(_samples(file, wanted))
