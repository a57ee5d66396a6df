"""Live control and event reporting for the blocks that wrap an adaptive filter."""

from typing import Any

import numpy as np
import pmt
from numpy.typing import ArrayLike

from gnuradio import blocks
from pucg.blocks.base import Block, log
from pucg.filters.adaptive import INTERVENTIONS, Adaptive, Event
from pucg.settings.algorithms import Algorithm


def _commands(message: Any) -> dict[Any, Any]:
    """A message is a name, a (name . value) pair, or a dictionary of such pairs."""
    if pmt.is_symbol(message):
        return {pmt.to_python(message): True}
    if pmt.is_pair(message) and pmt.is_symbol(pmt.car(message)):
        return {pmt.to_python(pmt.car(message)): pmt.to_python(pmt.cdr(message))}
    commands = pmt.to_python(message)
    if not isinstance(commands, dict):
        raise TypeError("expected a name, a (name . value) pair or a dictionary")
    return commands


def _true_or_false(frozen: Any) -> bool:
    if np.ndim(frozen) or frozen not in (True, False):
        raise TypeError(f"freeze must be true or false, not {frozen!r}")
    return bool(frozen)


class ControlledBlock(Block):
    """Each setter, and each message to the `control` port, is safe while the flowgraph runs."""

    ACTIONS: tuple[str, ...] = ("resume", "reset")
    SETTINGS = ("freeze", "taps", "algorithm", "forgetting", "m")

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
        (self.freeze if _true_or_false(frozen) else self.resume)()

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
            with self.core.paused():
                self._obey(_commands(message))
        except Exception as error:  # a mistyped command must not take a running radio down
            self.warn(f"control message refused: {error}")

    def _obey(self, commands: dict[Any, Any]) -> None:
        """Everything is checked before anything changes."""
        core, known = self.core, [*self.ACTIONS, *self.SETTINGS]
        if unknown := [name for name in commands if name not in known]:
            raise ValueError(f"unknown command {unknown[0]!r}; try {', '.join(known)}")
        frozen = _true_or_false(commands.get("freeze", core.frozen and "resume" not in commands))
        taps = core.checked_taps(commands["taps"]) if "taps" in commands else None
        algorithm = core.checked_algorithm(commands.get("algorithm", core.algorithm))
        if "forgetting" in commands:
            algorithm = algorithm.with_forgetting(commands["forgetting"])
        if "m" in commands:
            algorithm = algorithm.with_m(commands["m"])
        core.algorithm = algorithm  # the last step that can be refused
        for name in self.ACTIONS:
            if name in commands:
                getattr(self, name)()
        self.set_frozen(frozen)
        if taps is not None:
            core.taps = taps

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
            if name == "training":
                continue
            key, value = name, pmt.PMT_T
            if name in INTERVENTIONS:
                key, value = "guard", pmt.intern(name)
            elif name in ("lock", "unlock"):
                key, value = "lock", pmt.from_bool(name == "lock")
            self.tag_outputs(ports, self.nitems_written(0) + position, pmt.intern(key), value)
            self.publish("status", pmt.cons(pmt.intern(key), value))
