"""Samples in CSV: one real column, or I and Q."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

_IN_PHASE, _QUADRATURE = {"i", "re", "real"}, {"q", "im", "imag", "imaginary"}
_DECIMAL_COMMAS = "save it with commas between values and decimal points"


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, skipinitialspace=True)
        try:
            for row in reader:
                while row and not row[-1].strip():
                    row.pop()
                if row and not row[0].startswith("#"):
                    yield reader.line_num, row
        except (UnicodeDecodeError, csv.Error) as error:
            raise ValueError(f"not CSV text in UTF-8 ({error})") from error


def _column_order(header: list[str]) -> list[int]:
    names = [name.strip().lower() for name in header]
    if len(names) == 1:
        return [0]
    for order in [0, 1], [1, 0]:
        if len(names) == 2 and names[order[0]] in _IN_PHASE and names[order[1]] in _QUADRATURE:
            return order
    raise ValueError(f"its columns are {', '.join(header)!r}; it needs one column, or I and Q")


def _refuse(line: int, row: list[str], columns: int) -> None:
    text = ",".join(row)
    if ";" in text or "\t" in text:
        separator = "semicolons" if ";" in text else "tabs"
        raise ValueError(f"line {line} has {separator}; {_DECIMAL_COMMAS}")
    if len(row) != columns or any("," in field for field in row):
        raise ValueError(
            f"line {line} has decimal commas, or not the {columns} value(s) expected: {text[:60]!r}"
        )
    if not all(map(_is_number, row)):
        raise ValueError(f"line {line} is not numbers: {text[:60]!r}")


def read_table(path: Path) -> Iterator[np.ndarray]:
    """Yield the rows as arrays of one or two columns."""
    rows = _rows(path)
    line, first = next(rows, (0, []))
    if not first:
        return
    header = not any(char in ",".join(first) for char in ";\t") and all(
        field.strip()[:1].isalpha() and not _is_number(field) for field in first
    )
    order = _column_order(first) if header else [0, 1][: len(first)]
    if not header:
        rows = chain([(line, first)], rows)
    # Without a header, "-0,25" could be I and Q, or minus a quarter.
    ambiguous = not header and len(order) == 2
    while some := list(islice(rows, 2**15)):
        try:
            values = np.array([row for _, row in some], float).reshape(len(some), len(order))
        except ValueError:
            for line, row in some:
                _refuse(line, row, len(order))
            raise
        ambiguous = ambiguous and all("." not in a + b and b[0].isdigit() for _, (a, b) in some)
        yield values[:, order]
    if ambiguous:
        raise ValueError(f"could be I,Q or decimal commas; add the header I,Q or {_DECIMAL_COMMAS}")
