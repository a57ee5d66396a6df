"""One link, and ways to save it."""

import json

import numpy as np

import pucg
from helpers import COMPLEX_CHANNEL, QPSK
from pucg.signals import transmit

SENT = pucg.random_symbols(QPSK, 4000).astype(np.complex64)
X = (transmit(SENT, COMPLEX_CHANNEL, 20, np.random.default_rng(0), 2) / 3).astype(np.complex64)
PAIRS = X.view(np.float32).reshape(-1, 2)
EQUALIZE = "--training sent.cf32 --training-length 200 --sps 2"


def write_sigmf(name, data, datatype, rate=1e6, captures=({"core:sample_start": 0},), **more):
    data.tofile(f"{name}.sigmf-data")
    fields = {"core:datatype": datatype, "core:sample_rate": rate, "core:version": "1.2.0"} | more
    with open(f"{name}.sigmf-meta", "w") as file:
        json.dump({"global": fields, "captures": captures, "annotations": []}, file)


def write_text(text, encoding="utf-8"):
    with open("x.csv", "w", encoding=encoding, newline="") as file:
        file.write(text)
