"""The LDPC codes as plain matrices."""

from functools import cache

import numpy as np

from pucg.packets.code import base_matrix


def checks_of(size, rate):
    eye = np.eye(size, dtype=np.uint8)
    return np.block(
        [[np.roll(eye, k, 1) * (k >= 0) for k in row] for row in base_matrix(size, rate)]
    )


@cache
def _generator(size, rate):
    """By Gauss-Jordan elimination over GF(2)."""
    rows = checks_of(size, rate).astype(bool)
    data = rows.shape[1] - len(rows)
    for k in range(len(rows)):
        pivot = k + rows[k:, data + k].argmax()
        rows[[k, pivot]] = rows[[pivot, k]]
        rows[rows[:, data + k] & (np.arange(len(rows)) != k)] ^= rows[k]
    return rows[:, :data].T.astype(float)


def parity_of(data, size, rate):
    return data @ _generator(size, rate) % 2
