"""Opens flowgraphs in GRC's own canvas. As a program, prints each one's faults as JSON."""

import json
import sys
from itertools import combinations

import gi
import numpy as np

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


def wire(connection):
    """Points along the Bézier curve that GRC draws."""
    ports = connection.source_port, connection.sink_port
    ends = [np.array(port.connector_coordinate_absolute, float) for port in ports]
    ways = [np.array([np.cos(np.radians(port.rotation)), 0]) for port in ports]
    controls = [ends[k] + reach * ways[k] for k, reach in ((0, 15), (0, 50), (1, -50), (1, -15))]
    t = np.linspace(0, 1, 100)[:, None]
    weights = (1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3
    return sum(weight * control for weight, control in zip(weights, controls, strict=True))


def hides(block, points):
    """By more than the few pixels that another font would add to it."""
    size = np.array([block.width, block.height])
    return (abs(points - block.coordinate - size / 2) < size / 2 - 4).all(axis=1).any()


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
    for connection in flowgraph.connections:
        points, source = wire(connection), connection.source_block.name
        found += [
            f"{b.name} hides a wire of {source}" for b in flowgraph.blocks if hides(b, points)
        ]
    found += [f"{b.name} is cut off" for b in flowgraph.blocks if min(b.get_extents()) < 0]
    return found


if __name__ == "__main__":
    print(json.dumps({path: faults(opened(path)) for path in sys.argv[1:]}))
