"""Live control and event reporting for the blocks that wrap an adaptive filter."""

from typing import Any, ClassVar

import numpy as np
import pmt
from numpy.typing import ArrayLike

from gnuradio import blocks
from pucg.blocks.base import Block, log
from pucg.filters.adaptive import INTERVENTIONS, Adaptive, Event
from pucg.settings.algorithms import Algorithm


def _commands(message: Any) -> list[tuple[Any, Any]]:
    """A message is a name, a (name . value) pair, or a dictionary of such pairs."""
    if pmt.is_symbol(message):
        return [(pmt.to_python(message), True)]
    if pmt.is_pair(message) and pmt.is_symbol(pmt.car(message)):
        return [(pmt.to_python(pmt.car(message)), pmt.to_python(pmt.cdr(message)))]
    commands = pmt.to_python(message)
    if not isinstance(commands, dict):
        raise TypeError("expected a name, a (name . value) pair or a dictionary")
    return list(commands.items())


class ControlledBlock(Block):
    """Each setter, and each message to the `control` port, is safe while the flowgraph runs."""

    ACTIONS: ClassVar[tuple[str, ...]] = ("resume", "reset")
    SETTERS: ClassVar[dict[str, str]] = {
        "freeze": "set_frozen",
        "taps": "set_taps",
        "algorithm": "set_algorithm",
        "forgetting": "set_forgetting",
        "m": "set_m",
    }

    def __init__(self, name: str, core: Adaptive, *ports: Any) -> None:
        super().__init__(name, *ports)
        self.core = core
        self.message_port_register_in(pmt.intern("control"))
        self.message_port_register_out(pmt.intern("status"))
        self.set_msg_handler(pmt.intern("control"), self.handle_control)

    def taps(self) -> np.ndarray:
        return self.core.taps

    def set_taps(self, taps: ArrayLike) -> None:
        self.core.taps = taps

    def set_algorithm(self, algorithm: Algorithm | str | None) -> None:
        self.core.algorithm = algorithm

    def set_forgetting(self, forgetting: float | None) -> None:
        self.core.set_forgetting(forgetting)

    def set_m(self, m: int) -> None:
        self.core.set_m(m)

    def set_frozen(self, frozen: bool) -> None:
        if frozen not in (True, False):
            raise TypeError(f"freeze must be true or false, not {frozen!r}")
        (self.freeze if frozen else self.resume)()

    def freeze(self) -> None:
        self.core.freeze()

    def resume(self) -> None:
        self.core.resume()

    def reset(self) -> None:
        self.core.reset()

    def interventions(self) -> dict[str, int]:
        return self.core.interventions

    def kernel(self) -> str:
        return self.core.kernel

    def discard_unused(self, flowgraph: Any, used: list[bool]) -> None:
        """GNU Radio allows no gap among connected outputs, so fill any with null sinks."""
        for port, item in enumerate(self.out_sig()):
            if not used[port] and any(used[port:]):
                flowgraph.connect((self, port), blocks.null_sink(item.itemsize))

    def handle_control(self, message: Any) -> None:
        try:
            commands = _commands(message)
            known = [*self.ACTIONS, *self.SETTERS]
            if unknown := [name for name, _ in commands if name not in known]:
                raise ValueError(f"unknown command {unknown[0]!r}; try {', '.join(known)}")
            # A new algorithm goes first, so that the same message can adjust it.
            for name, value in sorted(commands, key=lambda command: known.index(command[0])):
                if name in self.ACTIONS:
                    getattr(self, name)()
                else:
                    getattr(self, self.SETTERS[name])(value)
        except Exception as error:  # a mistyped command must not take a running radio down
            self.warn(f"control message refused: {error}")

    def warn(self, text: str) -> None:
        log.warning("%s: %s", self.name(), text)
        self.publish("status", pmt.cons(pmt.intern("warning"), pmt.intern(text)))

    def tag_outputs(
        self, ports: int, offset: int, key: Any, value: Any, source: Any = pmt.PMT_F
    ) -> None:
        for port in range(ports):
            self.add_item_tag(port, offset, key, value, source)

    def report(self, events: list[Event], ports: int) -> None:
        for position, name in events:
            key, value = name, pmt.PMT_T
            if name in INTERVENTIONS:
                key, value = "guard", pmt.intern(name)
            elif name in ("lock", "unlock"):
                key, value = "lock", pmt.from_bool(name == "lock")
            self.tag_outputs(ports, self.nitems_written(0) + position, pmt.intern(key), value)
            self.publish("status", pmt.cons(pmt.intern(key), value))


def optional_ports(outputs: list[np.ndarray], count: int) -> list[Any]:
    """The connected outputs, then None for each of the others."""
    return [*outputs, *[None] * (count - len(outputs))]
