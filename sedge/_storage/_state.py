"""The state of an estimator, as pickle and model files both store it."""

import copy
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Compiled = TypeVar("Compiled")

#: Raised whenever stored state changes meaning. Earlier versions must still load.
FORMAT_VERSION = 2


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


class _CompiledCache:
    """What was compiled from fitted attributes. Shallow copies of a model share it."""

    def __init__(self) -> None:
        # The attributes and the result in one tuple, so that no thread sees half.
        self.entry: tuple[list[Any], Any] | None = None


class _HasCache:
    # Outside __dict__, which scikit-learn expects prediction to leave unchanged.
    __slots__ = ("_cache",)
    _cache: _CompiledCache


class StorableMixin(_HasCache):
    """Give an estimator a versioned state that is checked when it is restored.

    A pickle holds all attributes. A model file holds the parameters, and the fitted
    attributes, whose names end in an underscore.
    """

    # FrozenEstimator forwards this attribute, and will not pickle unless it is empty.
    __slots__: tuple[str, ...] = ()

    #: Parameters that older stored models lack, each with the value that makes such a
    #: model behave as it did. Those of the base classes count too.
    _added_parameters: ClassVar[dict[str, Any]] = {}
    #: Maps the names that older stored models use to those of today.
    _renamed: ClassVar[dict[str, str]] = {}

    def _migrate(self, version: int) -> None:
        """Update the fitted attributes of a model stored in an older format version."""

    def _check_state(self) -> None:
        """Raise ValueError unless the fitted attributes are safe for the kernels."""

    def _fitted_attributes(self) -> dict[str, Any]:
        # The copy guards against a thread that sets an attribute meanwhile.
        attributes = vars(self).copy()
        return {name: attributes[name] for name in _fitted_names(*attributes)}

    def _list_fitted(self) -> list[str]:
        return _fitted_names(*vars(self))

    def _derived(self, compile_state: Callable[[], Compiled]) -> Compiled:
        """Return ``compile_state()``, cached until a fitted attribute is replaced.

        The state is checked before each compilation, so that an attribute which a
        user assigned reaches no kernel unchecked.
        """
        attributes = list(map(vars(self).get, self._list_fitted()))
        cache = self._compiled_cache()
        entry = cache.entry
        if entry is None or not _same_objects(entry[0], attributes):
            self._check_state()
            entry = cache.entry = attributes, compile_state()
        return entry[1]

    def _compiled_cache(self) -> _CompiledCache:
        if not hasattr(self, "_cache"):
            self._cache = _CompiledCache()
        return self._cache

    def _shallow_copy(self) -> Self:
        """Copy the parameters at every depth, and share what was fitted or compiled."""
        copies = {}
        for name, value in vars(self).items():
            if isinstance(value, StorableMixin):
                copies[name] = value._shallow_copy()
            elif not name.endswith("_"):
                copies[name] = copy.deepcopy(value)
        return self._with(**copies)

    def _with(self, /, **attributes: Any) -> Self:
        """Return a twin with some attributes changed, sharing the others."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self), **attributes)
        copied._cache = self._compiled_cache()
        return copied

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {
            self._renamed.get(name, name): _in_native_layout(value)
            for name, value in state.items()
        }
        version = state.pop("format_version", None)
        with self._naming_damage():
            check_format_version(version)
            for base in reversed(type(self).__mro__):
                vars(self).update(vars(base).get("_added_parameters", {}))
            vars(self).update(state)
            if self._fitted_attributes():
                if version < FORMAT_VERSION:
                    self._migrate(version)
                self._check_state()

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(
                f"This {type(self).__name__} cannot be restored: {error}"
            ) from error


@lru_cache
def _fitted_names(*names: str) -> list[str]:
    return [name for name in names if name.endswith("_")]


def _same_objects(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))
