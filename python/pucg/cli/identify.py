"""pucg identify"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pucg.cli import nonlinear
from pucg.cli.common import (
    add_file_options,
    add_signal,
    open_signal,
    print_summary,
    progress,
    sample_rate,
    stage_taps_and_plot,
)
from pucg.files.outputs import Facts, Outputs, signal_writer, write_taps
from pucg.filters.filter import AdaptiveFilter
from pucg.filters.fit import Fitter
from pucg.measure.plots import ErrorCurve, draw_response, draw_taps, figure


def add_arguments(parser: ArgumentParser) -> None:
    add_signal(parser, "x", "what went into the system")
    parser.add_argument("more", nargs="*", type=Path, metavar="x", help="its other inputs, if any")
    add_signal(parser, "d", "what came out")
    parser.add_argument(
        "--first-tap", type=int, help="the delay of tap 0, in samples (default: found)"
    )
    parser.add_argument(
        "--max-delay",
        type=int,
        default=100_000,
        help="the largest delay to search, either way (default: 100000)",
    )
    parser.add_argument(
        "--no-drift", action="store_true", help="follow no carrier offset or clock error"
    )
    add_file_options(parser, "what is left of d", "least squares")
    nonlinear.add_arguments(parser)


def _bands(bands: list[tuple[float, float]], rate: float | None) -> str:
    ranges = ", ".join(
        f"{low * (rate or 1):.4g} to {high * (rate or 1):.4g}" for low, high in bands
    )
    return f"{ranges} {'Hz' if rate else 'cycles a sample'}" if bands else "none"


def run(arguments: Namespace) -> None:
    x, d = (open_signal(arguments, name) for name in "xd")
    others = (Namespace(**vars(arguments) | {"x": path}) for path in arguments.more)
    inputs = [x, *(open_signal(each, "x") for each in others)]
    rates = list(dict.fromkeys(each.rate for each in (*inputs, d) if each.rate))
    if len(rates) > 1:
        raise ValueError(f"unequal sample rates: {rates[0]:.10g} and {rates[1]:.10g} Hz")
    if nonlinear.wanted(arguments):
        if arguments.more:
            raise ValueError("--nonlinear takes one input")
        return nonlinear.run(arguments, x, d)
    rate = sample_rate(arguments) or next(iter(rates), None)
    dtype = np.result_type(*(each.dtype for each in (*inputs, d)))
    # The fit has taken any drift off what this filter sees.
    model = arguments.algorithm and AdaptiveFilter(
        arguments.taps,
        arguments.algorithm,
        dtype,
        backend=arguments.backend,
        inputs=len(inputs),
        follow_drift=False,
    )

    with Outputs(
        arguments.force, [file for each in (*inputs, d) for file in each.files]
    ) as outputs:
        taps_path, plot_path = stage_taps_and_plot(outputs, arguments)
        facts, curve = Facts(rate, d.frequency, d.time), ErrorCurve(d.count)
        with signal_writer(outputs, arguments.output, dtype, facts) as write:
            fitter = Fitter(
                inputs,
                d,
                arguments.taps,
                arguments.first_tap,
                arguments.max_delay,
                not arguments.no_drift,
            )
            errors: Iterator[np.ndarray] = iter(())
            if model:
                errors = fitter.adapt(model)
            elif arguments.output or plot_path:
                errors = fitter.residual()
            for error in progress(errors, d.count):
                write(error)
                curve.add(error)
        fit = fitter.result(model.taps if model else fitter.taps.astype(dtype))
        if taps_path:
            write_taps(taps_path, fit.taps.ravel())
        if plot_path:
            picture, axes = figure(1, 1 + 2 * len(inputs), 4)
            curve.draw(axes[0], "Sample", fitter.equations.energy / fitter.equations.count)
            for k, taps in enumerate(np.atleast_2d(fit.taps)):
                draw_taps(axes[1 + 2 * k], taps, fit.first_tap)
                draw_response(axes[2 + 2 * k], taps, rate)
            picture.savefig(plot_path)
        outputs.commit()

    plain = len(inputs) == 1 and not fitter.drift
    summary: dict[str, Any] = {
        "algorithm": model.algorithm.label if model else "least squares",
        "kernel": model.kernel if model else "scipy",
        "samples": d.count,
        "delay": fit.delay,
        "first_tap": fit.first_tap,
        "offset_hz" if rate else "offset": fit.frequency * (rate or 1) or None,
        "clock_ppm": fit.clock_ppm or None,
        "cancellation_db": fit.cancellation_db,
        "unmeasured": _bands(fit.unmeasured, rate),
        "advice": nonlinear.advice(x, d, fit.delay, fit.cancellation_db) if plain else None,
        "guard": model.interventions if model else {},
    }
    print_summary(summary, arguments.json)
