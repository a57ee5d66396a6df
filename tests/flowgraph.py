"""Small parts of the flowgraphs that tests build."""

import time

import numpy as np
import pmt

from gnuradio import blocks, gr


def tag(offset, key, value=None):
    value = pmt.from_long(offset) if value is None else value
    return gr.tag_utils.python_to_tag((offset, pmt.intern(key), value, pmt.PMT_F))


def tagged(sink, key):
    return [found.offset for found in sink.tags() if pmt.to_python(found.key) == key]


def listen(top, block, port):
    store = blocks.message_debug()
    top.msg_connect(block, port, store, "store")
    return lambda: [store.get_message(k) for k in range(store.num_messages())]


def wait_for(condition):
    while not condition():
        time.sleep(0.005)


def limit_calls(block, most):
    """Give the block no more than so many symbols a call."""
    process, samples = block.process, int(most * block.core.sps)
    block.process = lambda inputs, outputs: process(
        [x[:samples] for x in inputs], [y[:most] for y in outputs]
    )


def run_block(block, x, tags=(), port=0):
    """The sink on one output, after a run on these samples, which may be a row for each input."""
    real = np.isrealobj(x)
    source, make = (
        (blocks.vector_source_f, blocks.vector_sink_f)
        if real
        else (blocks.vector_source_c, blocks.vector_sink_c)
    )
    top, sinks = gr.top_block(), [make() for _ in range(port + 1)]
    for index, row in enumerate(np.atleast_2d(x)):
        top.connect(source(row, False, 1, () if index else tags), (block, index))
    for index, sink in enumerate(sinks):
        top.connect((block, index), sink)
    top.run()
    assert block.error is None
    return sinks[port]


def messages_of(block, port, x, tags=()):
    top = gr.top_block()
    for index, row in enumerate(np.atleast_2d(x)):
        top.connect(blocks.vector_source_c(row, False, 1, () if index else tags), (block, index))
    heard = listen(top, block, port)
    top.run()
    assert block.error is None
    return [pmt.to_python(message) for message in heard()]


def relock(top):
    top.lock(), top.unlock()


def restart(top):
    top.stop(), top.wait(), top.start()
