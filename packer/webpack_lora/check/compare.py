"""The engine check, the packing loss and the cost of a narrower precision, from traces."""

import numpy as np

from ..formats.precision import PRECISIONS
from ..oracle.trace import TOKENS, Trace, token_difference, worst_row
from ..tasks.registry import LossLimits
from ..tasks.task import Task
from .report import Check

_FLOAT32_LIMIT, _FLOAT16_LIMIT = 1e-4, 2e-2
# The browser's float32 rounds about as much as the oracle's, but in another order.
_TIMES_THE_ORACLES_ROUNDING = 4


def check_engine(task: Task, subject: str, browser: Trace, oracle: Trace, *, float16: bool = False) -> Check:
    limit = _FLOAT16_LIMIT if float16 else _FLOAT32_LIMIT
    errors: dict[str, float] = {}
    faults: list[tuple[str, str]] = []
    doubts: list[str] = []
    for name, visit in oracle.order:
        expected = oracle.outputs[name][visit]
        label = name if len(oracle.outputs[name]) == 1 else f"{name} (pass {visit + 1})"
        actual = [*browser.outputs.get(name, []), *[None] * (visit + 1)][visit]
        if actual is None:
            faults.append((name, f"The browser never computed {label}."))
        elif name == TOKENS:
            if not np.array_equal(actual, expected):
                faults.append((name, f"The prompt's tokens differ: {token_difference(actual, expected)}."))
        elif actual.shape != expected.shape:
            faults.append((name, f"{label} is {list(actual.shape)} in the browser, not {list(expected.shape)}."))
        elif name in task.byte_outputs:
            # The run in float32 has proved the step from floats to bytes.
            if not float16 and (levels := np.abs(actual - expected).max()) > 1:
                faults.append((name, f"The {name}'s bytes are off by up to {levels:.0f} of 255."))
        else:
            row, errors[label] = worst_row(actual, expected)
            own = oracle.rounding.get(name, 0)
            if limit < errors[label] <= _TIMES_THE_ORACLES_ROUNDING * own:
                doubts.append(f"At {label}, the reference's own float32 is {own:.1e} off its float64.")
            elif errors[label] > limit:
                off = f"token {row} has error {errors[label]:.1e}, over {limit:.0e}"
                faults.append((name, f"The first block that is off is {label}: {off}."))
    figures = {"error": max(errors.values())} if errors else {}
    if faults:
        return Check("engine", subject, "failed", faults[0][1], faults[0][0], figures, errors, limit)
    worst = max(errors, key=errors.__getitem__)
    message = f"Worst error {errors[worst]:.1e} in {len(errors)} block outputs, at {worst}."
    if doubts:
        message += f" {doubts[0]} Rounding may explain the error, so the limit of {limit:.0e} cannot be checked."
    return Check("engine", subject, "unchecked" if doubts else "passed", message, None, figures, errors, limit)


def check_loss(task: Task, subject: str, browser: Trace, original: Trace, limits: LossLimits) -> Check:
    ours, theirs = browser.outputs[TOKENS][0], original.outputs[TOKENS][0]
    if not np.array_equal(ours, theirs):
        message = f"The source's tokenizer gives other tokens: {token_difference(ours, theirs)}."
        return Check("pack", "tokenizer", "failed", message, TOKENS)
    loss = task.packing_loss(browser, original, limits)
    if loss.broken_limit:
        return Check("loss", subject, "failed", f"{loss.message} {loss.broken_limit}", None, loss.figures)
    return Check("loss", subject, "passed", loss.message, None, loss.figures)


def check_precision(task: Task, subject: str, precision: str, narrow: Trace, float32: Trace, original: Trace) -> Check:
    if not np.array_equal(float32.outputs[TOKENS][0], original.outputs[TOKENS][0]):
        return Check("precision", subject, "unchecked", "The source's tokenizer gives other tokens.")
    cost = task.rounding_cost(task.packing_loss(narrow, original, {}), task.packing_loss(float32, original, {}))
    if not cost.too_much:
        return Check("precision", subject, "passed", cost.message, None, cost.figures)
    advice = f"Build with --precision {PRECISIONS[PRECISIONS.index(precision) - 1]} to keep visitors from {precision}."
    return Check("precision", subject, "failed", f"{cost.message} {advice}", precision, cost.figures)
