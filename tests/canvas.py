"""Opens flowgraphs in GRC's own canvas. As a program, prints each one's faults as JSON."""

import json
import sys
from itertools import combinations

import gi

gi.require_version("Gtk", "3.0")
gi.require_version("PangoCairo", "1.0")

import cairo  # noqa: E402
from gnuradio.grc.gui.Platform import Platform  # noqa: E402

from gnuradio import gr  # noqa: E402

# isort: split
# GRC's modules import each other in a circle that only works in this order.
from gnuradio.grc.gui.Application import Application  # noqa: E402

# What GRC's other panes leave of a 1920×1080 screen.
CANVAS = 1640, 810
PLATFORM = Platform(
    version=gr.version(),
    version_parts=(gr.major_version(), gr.api_version(), gr.minor_version()),
    prefs=gr.prefs(),
    install_prefix=gr.prefix(),
)
PLATFORM.build_library()
APPLICATION = Application([], PLATFORM)
APPLICATION.set_default()
APPLICATION.register()
APPLICATION.activate()


def opened(path):
    flowgraph = PLATFORM.make_flow_graph(str(path))
    flowgraph.rewrite()
    flowgraph.validate()
    flowgraph.update_elements_to_draw()
    flowgraph.create_labels(cairo.Context(cairo.ImageSurface(cairo.FORMAT_ARGB32, 1, 1)))
    flowgraph.create_shapes()
    return flowgraph


def faults(flowgraph):
    found = list(flowgraph.get_error_messages())
    if any(
        edge > most for edge, most in zip(list(flowgraph.get_extents())[2:], CANVAS, strict=True)
    ):
        found.append("it runs off the canvas")
    for first, second in combinations(flowgraph.blocks, 2):
        a, b = list(first.get_extents()), list(second.get_extents())
        if a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]:
            found.append(f"{first.name} overlaps {second.name}")
    return found


if __name__ == "__main__":
    print(json.dumps({path: faults(opened(path)) for path in sys.argv[1:]}))
