"""The `checker` decorator, and the assertions with which a checker tests a learner's answer."""

import inspect
import linecache
import re
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from traceback import extract_tb, walk_tb
from types import FunctionType
from typing import Any, Literal, get_origin

import numpy as np
import torch

from course_lib.scoring.markup import escape_text

TOLERANCE = 1e-4
MIN_SIGNIFICANT_DIGITS = 2
_MAX_DECIMALS = 6
_MAX_PRINTED_VALUES = 12

_HEADINGS_AND_COLOURS = {
    "unattempted": ("○ Not attempted yet.", "#8C8C8C"),
    "incorrect": ("✗ Not yet.", "#D55E00"),
    "correct": ("✓ Right.", "#009E73"),
    "checker_error": ("⚠ Not checked.", "#E69F00"),
}
_TYPE_DESCRIPTIONS: dict[Any, str] = {
    Callable: "a function",
    Mapping: "a dict",
    dict: "a dict",
    list: "a list",
    str: "a string",
}


@dataclass(repr=False)
class CheckResult:
    """What a checker returns. A notebook displays it as one message."""

    status: Literal["unattempted", "incorrect", "correct", "checker_error"]
    message: str

    def __repr__(self) -> str:
        return f"{_HEADINGS_AND_COLOURS[self.status][0]} {self.message}"

    def _repr_html_(self) -> str:
        heading, colour = _HEADINGS_AND_COLOURS[self.status]
        style = f"border-left:4px solid {colour};padding:.3em .8em"
        return f'<div style="{style}"><b>{heading}</b> {escape_text(self.message)}</div>'


class IncorrectAnswerError(Exception):
    """The learner's answer is incorrect. The message is shown to the learner."""


class _UnattemptedError(Exception):
    """The answer still contains `...`."""


def checker(test_answer: Callable[..., str]) -> Callable[..., CheckResult]:
    """Turn a test of an answer into a checker, which never raises, so that Run All finishes.

    Parameters
    ----------
    test_answer : callable
        Raises `IncorrectAnswerError`, or returns a remark on the correct answer. Arguments for
        parameters annotated `Callable`, `Mapping`, `dict`, `list` or `str` are type-checked first.
        Any other exception is reported as a bug in the course, unless the learner's code raised it.
    """
    signature = inspect.signature(test_answer)

    @wraps(test_answer)
    def check_answer(*args: Any, **kwargs: Any) -> CheckResult:
        try:
            with reject_errors(TypeError):
                bound = signature.bind(*args, **kwargs)
            raise_if_unattempted(bound.arguments)
            for name, value in bound.arguments.items():
                annotation = signature.parameters[name].annotation
                if (expected_type := get_origin(annotation) or annotation) in _TYPE_DESCRIPTIONS:
                    assert_type(value, expected_type)
                if isinstance(value, FunctionType):
                    bound.arguments[name] = _wrap_answer(value)
            return CheckResult("correct", test_answer(*bound.args, **bound.kwargs))
        except _UnattemptedError:
            return _create_unattempted_result()
        except IncorrectAnswerError as error:
            return CheckResult("incorrect", str(error))
        except Exception as error:
            return _classify_exception(error)

    return check_answer


def assert_true(condition: Any, message: str) -> None:
    """Reject the answer with `message` unless `condition` holds."""
    if not condition:
        raise IncorrectAnswerError(message)


def assert_type(actual: Any, expected_type: Any) -> None:
    """Reject `actual` unless it is an instance of the class `expected_type`."""
    if not isinstance(actual, expected_type):
        description = _TYPE_DESCRIPTIONS.get(expected_type, f"the type {expected_type.__name__}")
        raise IncorrectAnswerError(f"Expected {description}, but got {_describe_value(actual)}.")


def assert_equal(
    actual: Any, expected: Any, message: str = "", *, mistakes: Mapping[str, Any] | None = None
) -> None:
    """Compare strings, integers, or lists and dicts of them, exactly.

    The parameters are those of `assert_close`. Arrays and tensors are compared as lists.
    """
    actual, expected = _convert_to_builtin(actual), _convert_to_builtin(expected)
    if actual == expected:
        return
    for explanation, value in (mistakes or {}).items():
        if actual == _convert_to_builtin(value):
            message = explanation
            break
    raise IncorrectAnswerError(f"{message} Expected {expected!r}, but got {actual!r}.".strip())


def assert_close(
    actual: Any,
    expected: Any,
    message: str = "",
    *,
    mistakes: Mapping[str, Any] | None = None,
    tolerance: float = TOLERANCE,
) -> None:
    """Check the type, shape and values of a numeric answer. A failure shows both values.

    Parameters
    ----------
    actual, expected : number, list, array or tensor
        `actual` may be rounded, as `is_close` describes.
    message : str, default=""
        The advice for an answer that matches none of `mistakes`.
    mistakes : dict, default=None
        From the explanation of a typical mistake to the value that it produces, of any shape.
    tolerance : float, default=1e-4
        The relative and absolute tolerance.
    """
    expected = _convert_to_floats(expected)
    actual = convert_to_array(actual)
    if _is_within(actual, expected, tolerance):
        return
    # Tested before rounding is allowed for, so that rounding never hides a typical mistake.
    for explanation, value in (mistakes or {}).items():
        is_distinct = not _is_within(_convert_to_floats(value), expected, tolerance)
        if is_distinct and is_close(actual, value, tolerance):
            if is_close(actual, expected, tolerance):
                explanation = "With so few digits, an incorrect method gives this too. Round less."
            raise IncorrectAnswerError(f"{explanation} {_describe_difference(actual, expected)}")
    convert_to_array(actual, expected.shape)
    if is_close(actual, expected, tolerance):
        return
    decimals = _infer_decimals(actual)
    if decimals and _is_within(actual, expected.round(decimals), tolerance):
        message = f"Keep at least {MIN_SIGNIFICANT_DIGITS} significant digits when you round."
    raise IncorrectAnswerError(f"{message} {_describe_difference(actual, expected)}".strip())


def assert_normalised(actual: Any, message: str = "") -> None:
    """Reject probabilities, rounded or not, whose last axis does not sum to 1."""
    probabilities = np.atleast_1d(convert_to_array(actual))
    decimals = max(_infer_decimals(probabilities) or _MAX_DECIMALS, MIN_SIGNIFICANT_DIGITS)
    tolerance = TOLERANCE + probabilities.shape[-1] * 0.5 * 10.0**-decimals
    for total in probabilities.sum(axis=-1).flat:
        assert_true(
            abs(total - 1) <= tolerance,
            f"{message} Expected a sum of 1, but got {total:.5g}.".strip(),
        )


@contextmanager
def reject_errors(*error_types: type[Exception]) -> Iterator[None]:
    """Attribute these exceptions to the answer, where a checker passes it to library code."""
    try:
        yield
    except error_types as error:
        raise IncorrectAnswerError(f"{type(error).__name__}: {error}") from error


def convert_to_array(actual: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Convert a numeric answer to a float array. Reject another type, or another `shape`."""
    try:
        array = _convert_to_floats(actual)
    except (TypeError, ValueError):
        description = "a number" if shape == () else "numbers (an array, a tensor or a list)"
        raise IncorrectAnswerError(
            f"Expected {description}, but got {_describe_value(actual)}."
        ) from None
    if shape is not None:
        description = f"shape {shape}" if shape else "a single number"
        assert_true(array.shape == shape, f"Expected {description}, but got shape {array.shape}.")
    return array


def is_close(actual: Any, expected: Any, tolerance: float = TOLERANCE) -> bool:
    """Whether `actual` has the shape and values of `expected`, rounded or not.

    The number of decimals is inferred from `actual`. Rounding must keep at least
    `MIN_SIGNIFICANT_DIGITS` significant digits of the largest expected value.
    """
    actual, expected = convert_to_array(actual), _convert_to_floats(expected)
    decimals = _infer_decimals(actual)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    if decimals is None or largest == 0:
        return _is_within(actual, expected, tolerance)
    min_decimals = MIN_SIGNIFICANT_DIGITS - 1 - int(np.floor(np.log10(largest)))
    rounding_error = 0.5 * 10.0 ** -max(decimals, min_decimals)
    return _is_within(actual, expected, tolerance, rounding_error)


def _is_within(
    actual: np.ndarray, expected: np.ndarray, tolerance: float, rounding_error: float = 0
) -> bool:
    return actual.shape == expected.shape and bool(
        np.allclose(actual, expected, rtol=tolerance, atol=tolerance + rounding_error)
    )


def _infer_decimals(values: np.ndarray) -> int | None:
    """The fewest decimals that represent `values` to float32 precision, or None if unrounded."""
    for decimals in range(_MAX_DECIMALS + 1):
        if np.allclose(values, values.round(decimals), rtol=2e-7, atol=0):
            return decimals
    return None


def _convert_to_builtin(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_convert_to_builtin(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _convert_to_floats(value: Any) -> np.ndarray:
    if torch.is_tensor(value):
        return value.detach().cpu().double().numpy()
    array = np.asarray(_convert_to_builtin(value))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Expected numeric values, but got {_describe_value(value)}.")
    return array.astype(float)


def _describe_value(value: Any) -> str:
    return f"the {type(value).__name__} {reprlib.repr(value)}"


def _describe_difference(actual: np.ndarray, expected: np.ndarray) -> str:
    """Both values, with enough digits to differ. For a large array, only the largest difference."""
    if actual.shape != expected.shape:
        return f"Expected shape {expected.shape}, but got shape {actual.shape}."
    prefix = "Expected"
    if expected.size > _MAX_PRINTED_VALUES:
        differences = np.subtract(
            actual, expected, out=np.zeros(actual.shape), where=actual != expected
        )
        index = np.unravel_index(np.abs(differences).argmax(), expected.shape)
        prefix = f"At index {[int(axis_index) for axis_index in index]}, expected"
        actual, expected = actual[index], expected[index]
    digit_count = 4
    while digit_count < 17 and _format(actual, digit_count) == _format(expected, digit_count):
        digit_count += 1
    return f"{prefix} {_format(expected, digit_count)}, but got {_format(actual, digit_count)}."


def _format(values: np.ndarray, digit_count: int) -> str:
    if values.ndim:
        return f"[{', '.join(_format(value, digit_count) for value in values)}]"
    return f"{values:.0f}" if 1000 <= abs(values) < 1e15 else f"{values:.{digit_count}g}"


def _wrap_answer(function: FunctionType) -> Callable[..., Any]:
    return wraps(function)(lambda *args, **kwargs: _call_answer(function, args, kwargs))


def _call_answer(function: FunctionType, args: Any, kwargs: Any) -> Any:
    """Call the learner's function. This frame marks where their code begins in a traceback."""
    result = function(*args, **kwargs)
    assert_returned(result, function.__name__)
    return result


def assert_returned(result: Any, function_name: str) -> None:
    """Reject a result of None, and report one of `...` as unattempted."""
    raise_if_unattempted(result)
    assert_true(result is not None, f"{function_name} returned None. Is a `return` missing?")


def raise_if_unattempted(answer: Any) -> None:
    """Report the answer as unattempted if it is `...`, or a container that holds one."""
    if answer is ...:
        raise _UnattemptedError
    if isinstance(answer, dict | list | tuple):
        for item in answer.values() if isinstance(answer, dict) else answer:
            raise_if_unattempted(item)


def _create_unattempted_result() -> CheckResult:
    return CheckResult("unattempted", "Replace each ... with your answer, and run the cell again.")


def _classify_exception(error: Exception) -> CheckResult:
    """Attribute an exception to the learner's code or to the checker, by its traceback."""
    summary = f"{type(error).__name__}: {error}"
    answer_filename, location = None, ""
    for frame, line_number in walk_tb(error.__traceback__):
        code = frame.f_code
        if code is _call_answer.__code__:
            answer_filename = inspect.unwrap(frame.f_locals["function"]).__code__.co_filename
        # A class or helper function that the learner wrote in the notebook belongs to __main__.
        elif code.co_filename == answer_filename or frame.f_globals.get("__name__") == "__main__":
            source = linecache.getline(code.co_filename, line_number).strip()
            location = f" on line {line_number} of its cell, in {code.co_name} (`{source}`)"
    if answer_filename is None and not location:
        last_frame = extract_tb(error.__traceback__)[-1]
        return CheckResult(
            "checker_error",
            "The checker failed. This is a bug in the course, and says nothing about your answer. "
            f"Please report it: {summary} ({Path(last_frame.filename).name}:{last_frame.lineno}).",
        )
    # The function used a `...` that it still contains. Index errors list "ellipsis (`...`)" too.
    if re.search(r"ellipsis(?! \()", str(error), re.IGNORECASE):
        return _create_unattempted_result()
    return CheckResult("incorrect", f"Your code raised an exception{location}. {summary}")
