"""The packet transmitter's queue, through restarts, and its times."""

import numpy as np
import pmt
import pytest

from flowgraph import relock, restart, tagged, wait_for
from gnuradio import blocks, gr, pucg

pytestmark = pytest.mark.timeout(60, method="thread")


def post(transmitter, data, time=None):
    metadata = pmt.make_dict()
    if time is not None:
        metadata = pmt.dict_add(metadata, pmt.intern("tx_time"), time)
    transmitter._post(
        pmt.intern("packets"), pmt.cons(metadata, pmt.init_u8vector(len(data), list(data)))
    )


class Gate(gr.sync_block):
    """A sink that takes samples up to a limit."""

    def __init__(self, limit):
        super().__init__("gate", [np.complex64], [])
        self.limit, self.taken, self.starts = limit, 0, []

    def work(self, inputs, outputs):
        count = min(len(inputs[0]), self.limit - self.taken)
        for each in self.get_tags_in_window(0, 0, count, pmt.intern("tx_sob")):
            self.starts.append(self.taken + each.offset - self.nitems_read(0))
        self.taken += count
        return count


@pytest.mark.parametrize("again", [relock, restart])
def test_a_restart_cuts_one_burst_and_keeps_those_that_wait(again):
    top, transmitter = gr.top_block(), pucg.packet_tx_c()
    length = len(transmitter.core.modulate(bytes(20)))
    gate = Gate(2 * length + 100)
    top.connect(transmitter, gate)
    top.start()
    for _ in range(100):
        post(transmitter, bytes(20))
    wait_for(lambda: gate.taken == gate.limit and transmitter.count() > 4)
    again(top)
    gate.limit *= 100
    wait_for(lambda: gate.taken >= 99 * length + 100)
    top.stop(), top.wait()
    assert gate.starts == [0, length, 2 * length, *range(2 * length + 100, gate.taken, length)]
    assert (len(gate.starts), transmitter.count(), transmitter.cut()) == (100, 99, 1)


def test_tx_time_reaches_the_sink_as_a_usrp_takes_it(caplog):
    top, transmitter, sink = gr.top_block(), pucg.packet_tx_c(), blocks.vector_sink_c()
    top.connect(transmitter, sink)
    top.start()
    for bad in "soon", -1.0, float("nan"), 1j, (1, 2, 3), (1, "half"):
        post(transmitter, b"", pmt.to_pmt(bad))
    for time in (
        pmt.cons(pmt.from_uint64(7), pmt.from_double(0.25)),
        *map(pmt.to_pmt, [(6, 1.25), 7.25]),
    ):
        post(transmitter, b"", time)
    wait_for(lambda: len(tagged(sink, "tx_eob")) == 3)
    top.stop(), top.wait()
    times = [each.value for each in sink.tags() if str(each.key) == "tx_time"]
    assert [pmt.to_python(time) for time in times] == [(7, 0.25)] * 3
    assert all(pmt.is_tuple(time) and pmt.is_uint64(pmt.tuple_ref(time, 0)) for time in times)
    assert transmitter.refused() == 6 and "tx_time must be" in caplog.text
