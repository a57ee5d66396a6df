"""Keeps BLAS to one thread for a receiver's small fits.

More are no faster there, and after each call they spin for so long that they take a whole core.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

_lock = Lock()
_users: list[None] = []
_before: list[int] = []


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 (it may bring a BLAS of its own)

    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # an install by CMake brings no packages, and `pucg doctor` says so
        return []
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    """The last to leave restores the user's setting."""
    libraries = _libraries()
    with _lock:
        if not _users:
            _before[:] = [each.get_num_threads() for each in libraries]
            for each in libraries:
                each.set_num_threads(1)
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            for each, count in zip(libraries, () if _users else _before, strict=False):
                each.set_num_threads(count)
