"""Checks of parameters, with errors that name the remedy."""

import math
from collections.abc import Callable, Collection
from functools import lru_cache, wraps
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

Checked = TypeVar("Checked")


def check_number(
    value: Any,
    name: str,
    *,
    integer: bool = False,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
) -> Any:
    """Return a parameter as an int or a float, if it is finite and in range."""
    # The built-in types come first, since the abstract ones are slow to test.
    kinds: Any = (int, Integral) if integer else (float, int, Real)
    if not isinstance(value, bool) and isinstance(value, kinds):
        number = int(value) if integer else float(value)
        if at_least <= number <= at_most and above < number < math.inf:
            return number
    bounds = {"at least": at_least, "above": above, "at most": at_most}
    wanted = "an integer" if integer else "a finite number"
    wanted += " and".join(f" {k} {v:g}" for k, v in bounds.items() if math.isfinite(v))
    raise ValueError(f"{name} must be {wanted}, got {value!r}.")


def check_choice(value: Any, name: str, choices: Collection[Any]) -> Any:
    """Return a parameter if it is one of ``choices``."""
    if isinstance(value, np.ndarray) or value not in tuple(choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, got {value!r}.")
    return value


def cached_check(check: Callable[..., Checked]) -> Callable[..., Checked]:
    """Remember what a check of parameters returned, for those read in every call."""
    cached = lru_cache(typed=True)(check)

    @wraps(check)
    def call(*values: Any) -> Checked:
        try:
            return cached(*values)
        except TypeError:  # A list or an array is no key, and the check may refuse it.
            return check(*values)

    return call


def as_random_state(random_state: Any) -> np.random.RandomState:
    """Read ``random_state`` as scikit-learn does, naming it if it is bad."""
    from sklearn.utils import check_random_state

    try:
        return check_random_state(random_state)
    except ValueError as error:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1 or a "
            f"numpy.random.RandomState, got {random_state!r}."
        ) from error
