"""The state of an estimator, as pickle and model files both store it."""

import copy
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Derived = TypeVar("Derived")

#: Raised whenever stored state changes meaning. Earlier versions must still load.
FORMAT_VERSION = 1


def check_format_version(version: Any) -> None:
    """Refuse state that this release cannot read."""
    if type(version) is not int or version < 1:
        raise ValueError(f"the format version is {version!r}")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, and this release of sedge reads up to "
            f"{FORMAT_VERSION}; upgrade sedge"
        )


def check_stored_array(
    array: Any, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]
) -> NDArray[Any]:
    """Refuse a stored array of another dtype or shape, or one that is not finite.

    An entry of ``shape`` that is None stands for any length.
    """
    if (
        not isinstance(array, np.ndarray)
        or array.dtype != dtype
        or array.ndim != len(shape)
        or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} is not a {np.dtype(dtype)} array of shape {shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")
    return array


def _in_native_layout(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return np.require(value, value.dtype.newbyteorder("="), ["C", "A", "E"])


class StorableMixin:
    """Give an estimator a versioned state that is checked when it is restored.

    The state is the parameters and the attributes that end in an underscore.
    Attributes that start with one are caches, and are left out.
    """

    # Outside __dict__, which scikit-learn expects prediction to leave unchanged.
    __slots__ = ("_cache",)

    def _check_state(self) -> None:
        """Raise ValueError unless the fitted attributes are safe for the kernels."""

    def _derived(self, derive: Callable[[], Derived]) -> Derived:
        """Check the state and call ``derive``, again only once it is replaced."""
        state = [value for name, value in [*vars(self).items()] if name.endswith("_")]
        cache = self._shared_cache()
        source, derived = cache[0]
        if derived is None or [*map(id, source)] != [*map(id, state)]:
            self._check_state()
            derived = derive()
            cache[0] = state, derived
        return derived

    def _shared_cache(self) -> list[tuple[list[Any], Any]]:
        if not hasattr(self, "_cache"):
            self._cache: list[tuple[list[Any], Any]] = [([], None)]
        return self._cache

    def _twin(self) -> Self:
        """Copy the parameters at every depth, and share what was fitted and derived."""
        twin = object.__new__(type(self))
        for name, value in vars(self).items():
            if isinstance(value, StorableMixin):
                value = value._twin()
            elif not name.endswith("_"):
                value = copy.deepcopy(value)
            vars(twin)[name] = value
        twin._cache = self._shared_cache()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = {
            name: value
            for name, value in vars(self).items()
            if not name.startswith("_") or name == "_metadata_request"
        }
        return {"format_version": FORMAT_VERSION, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {name: _in_native_layout(value) for name, value in state.items()}
        try:
            check_format_version(state.pop("format_version", None))
            vars(self).update(state)
            if any(name.endswith("_") for name in state):
                self._check_state()
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(
                f"This {type(self).__name__} cannot be restored: {error}"
            ) from error
