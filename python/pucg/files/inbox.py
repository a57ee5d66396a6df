"""Where received packets go: each file to a name of its own, or all down one pipe."""

from contextlib import ExitStack
from itertools import count
from pathlib import Path

from pucg.files.assembly import Assembly
from pucg.files.outputs import Outputs
from pucg.files.pipes import is_pipe
from pucg.files.transfer import share_in

# Files that may be unfinished at once, and finished ones that are known when they come again.
MOST_OPEN, MOST_REMEMBERED = 16, 2**16


class Inbox(ExitStack):
    """A file is kept as soon as it is whole. Plain packets are joined, if there is no file."""

    def __init__(
        self, path: Path, overwrite: bool, partial: bool, inputs: tuple[Path, ...]
    ) -> None:
        super().__init__()
        self._path, self._overwrite, self._partial, self._inputs = path, overwrite, partial, inputs
        with Outputs(overwrite, inputs) as outputs:  # refuses a bad name now
            opened = outputs.open(path)
            self._pipe = self.enter_context(opened) if is_pipe(path) else opened.close()
        self._folder = None if self._pipe else path.resolve().parent
        self._plain = Assembly(None, self._folder)
        self._open: dict[tuple[int, ...], Assembly] = {}  # the one last heard of is last
        self._done: dict[tuple[int, ...], None] = {}
        self._under_way: Assembly | None = None  # when the capture began
        self.callback(self._close_spools)
        self.names: list[Path] = []
        self.faults: list[str] = []
        self.notes: list[str] = []
        self.files = self.bytes = self.others = 0

    def _close_spools(self) -> None:
        for assembly in self._plain, *self._open.values():
            assembly.close()

    @property
    def met_a_file(self) -> bool:
        return bool(self._open or self._done)

    def add(self, packet: bytes) -> None:
        if not (share := share_in(packet)):
            self.others += 1
            if packet and not self.met_a_file:
                self._plain.write(self._plain.extent, packet)
                self._pass_on(self._plain)
        elif share.file not in self._done:
            first = not self.met_a_file
            assembly = self._open.pop(share.file, None) or Assembly(share, self._folder)
            self._open[share.file] = assembly
            if first and (share.number or share.group.offset):
                self._under_way = assembly
            assembly.add(share)
            if len(self._open) > MOST_OPEN:
                self._end(next(iter(self._open)))
            # A pipe belongs to the file that has begun to go down it.
            begun = [key for key, each in self._open.items() if each.taken]
            for key in begun + [key for key in self._open if key not in begun]:
                self._pass_on(self._open[key])
                if self._open[key].whole:
                    self._end(key)
                elif self._open[key].taken:
                    break

    def finish(self, damaged_packets: int, keep_plain: bool) -> None:
        if self.met_a_file:
            if self.others:
                self.notes.append(f"{self.others} packets were not part of a file")
        else:
            if damaged_packets:
                self.faults.append(f"{damaged_packets} packets were damaged")
            if keep_plain or self._partial or not damaged_packets:
                self._keep(self._plain)
        for key in sorted(self._open, key=lambda key: not self._open[key].taken):
            self._end(key)

    def _pass_on(self, assembly: Assembly) -> None:
        if self._pipe:
            self._pipe.writelines(assembly.take())
            self._pipe.flush()

    def _end(self, key: tuple[int, ...]) -> None:
        assembly = self._open[key]
        fault = "" if assembly.whole else assembly.give_up()
        if not fault or self._partial:
            self._keep(assembly)
        if not fault and assembly.damaged:
            fault = "it does not pass its CRC"
        if not fault:
            self.files += 1
            self._done[key] = None
        elif assembly is self._under_way and self.files:
            self.notes.append(f"a file that had begun before the capture is incomplete: {fault}")
        else:
            self.faults.append(f"a file is incomplete: {fault}")
        self._open.pop(key).close()
        if len(self._done) > MOST_REMEMBERED:
            del self._done[next(iter(self._done))]

    def _keep(self, assembly: Assembly) -> None:
        if self._pipe:
            self._pass_on(assembly)
        else:
            path = self._next_name()
            with Outputs(self._overwrite, self._inputs) as outputs:
                with outputs.open(path) as file:
                    file.writelines(assembly.take())
                if assembly.damaged and not self._partial:
                    return
                outputs.commit()
            self.names.append(path)
        self.bytes += assembly.taken

    def _next_name(self) -> Path:
        """Only the name that the user gave is ever replaced."""
        path = self._path
        if not self.names and (self._overwrite or not path.exists()):
            return path
        numbers = count(max(2, len(self.names) + 1))
        names = (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in numbers)
        return next(name for name in names if not (name.exists() or name.is_symlink()))
