"""Seeded Monte Carlo runs that give the same numbers on any executor and any number of workers."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from tqdm import tqdm

from pucg.settings.algorithms import Algorithm
from pucg.settings.checks import whole_number
from pucg.settings.selection import Stochastic

Result = TypeVar("Result")


def process_pool(workers: int | None) -> Executor:
    return ProcessPoolExecutor(None if workers is None else whole_number("--workers", workers, 1))


def reseeded(algorithm: Algorithm, run: int) -> Algorithm:
    """Give a stochastic rule other draws in each run, as the signals have."""
    rule = algorithm.selection
    if not isinstance(rule, Stochastic):
        return algorithm
    return replace(algorithm, selection=replace(rule, seed=(rule.seed + (run << 32)) % 2**64))


def run_all(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    executor: Executor | None,
    title: str,
) -> Iterator[Result]:
    """Yield `function(*task)` in the order of the tasks, with a progress bar on a terminal."""
    with ExitStack() as stack:
        # Threads use every core, because the kernel releases the GIL.
        executor = executor or stack.enter_context(ThreadPoolExecutor(os.cpu_count()))
        waiting = [executor.submit(function, *task) for task in tasks][::-1]
        stack.callback(lambda: [future.cancel() for future in waiting])
        for _ in tqdm(range(len(tasks)), title, disable=None, leave=False):
            yield waiting.pop().result()
