"""Samples in CSV: one real column, or I and Q."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

_IN_PHASE, _QUADRATURE = {"i", "re", "real"}, {"q", "im", "imag", "imaginary"}
_DECIMAL_COMMAS = "save it with commas between values and decimal points"
# A column's name. An index column may have none.
_NAME = re.compile(r"(?!(nan|inf|infinity)$)([^\W\d][\w ()\[\]-]*)?", re.IGNORECASE)


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, skipinitialspace=True)
        try:
            for row in reader:
                while row and not row[-1].strip():
                    row.pop()
                if row and not row[0].startswith("# "):
                    yield reader.line_num, row
        except (UnicodeDecodeError, csv.Error) as error:
            raise ValueError(f"not CSV text in UTF-8 ({error})") from error


def _column_order(header: list[str]) -> list[int]:
    names = [name.strip().lower() for name in header]
    if len(names) == 1:
        return [0]
    in_phase = [at for at, name in enumerate(names) if name in _IN_PHASE]
    quadrature = [at for at, name in enumerate(names) if name in _QUADRATURE]
    if len(in_phase) == len(quadrature) == 1:
        return in_phase + quadrature
    raise ValueError(f"its columns are {', '.join(header)!r}; it needs one column, or I and Q")


def _values(line: int, row: list[str], order: list[int], width: int) -> list[float]:
    try:
        if len(row) <= width:
            return [float(row[at]) for at in order]
    except (ValueError, IndexError):
        pass
    text = ",".join(row)
    if ";" in text or "\t" in text:
        cause = f"has {'semicolons' if ';' in text else 'tabs'}; {_DECIMAL_COMMAS}"
    elif len(row) > width or any("," in field for field in row):
        cause = "has decimal commas, or more values than the first line"
    else:
        cause = "lacks a value" if len(row) <= max(order) else "is not numbers"
    raise ValueError(f"line {line} {cause}: {text[:60]!r}")


def read_table(path: Path) -> Iterator[np.ndarray]:
    """Yield the rows as arrays of one or two columns."""
    rows = _rows(path)
    line, first = next(rows, (0, []))
    if not first:
        return
    header = all(_NAME.fullmatch(field.strip()) for field in first)
    order = _column_order(first) if header else [0, 1][: len(first)]
    width = len(first) if header else len(order)
    if not header:
        rows = chain([(line, first)], rows)
    # Without a header, "-0,25" could be I and Q, or minus a quarter.
    ambiguous = not header and width == 2
    while some := list(islice(rows, 2**15)):
        yield np.array([_values(line, row, order, width) for line, row in some])
        ambiguous = ambiguous and all("." not in a + b and b[0].isdigit() for _, (a, b) in some)
    if ambiguous:
        raise ValueError(f"could be I,Q or decimal commas; add the header I,Q or {_DECIMAL_COMMAS}")
