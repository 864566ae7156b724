"""Model files: a zip of plain arrays and one JSON description, with no code."""

import json
import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge
from sedge._checks._parameters import check_choice, check_number
from sedge._storage._atomic import PathLike, atomic_write
from sedge._storage._state import FORMAT_VERSION, StorableMixin, check_format_version

_MODELS = Path(__file__).parents[1] / "models"
_DESCRIPTION = "model.json"
_MAX_DESCRIPTION_BYTES = 2**24
# A smaller array costs less than the note that another model holds it.
_LEAST_SHARED_BYTES = 1024
_PLAIN_KINDS = "biufSU"
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def _storable_class(name: str) -> type:
    """Find a public estimator by name. A file can name nothing else."""
    for module in (sedge, sedge.segmentation):
        found = getattr(module, name) if name in dir(module) else None
        if isinstance(found, type) and issubclass(found, StorableMixin):
            return found
    raise ValueError(f"{name} is not an estimator of this release of sedge")


def _stored_state(estimator: Any) -> dict[str, Any]:
    """Return the parameters and the fitted attributes, and nothing else."""
    names = {"format_version", *estimator._get_param_names()}
    state = estimator.__getstate__()
    return {k: state[k] for k in sorted(state) if k in names or k.endswith("_")}


def _describe(value: Any, path: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """Turn a value into JSON, moving its arrays into ``arrays``."""
    from sklearn.frozen import FrozenEstimator

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in _PLAIN_KINDS:
        arrays[f"{path}.npy"] = value
        return {"array": f"{path}.npy"}
    if isinstance(value, np.ndarray) and all(isinstance(v, str) for v in value.flat):
        return {"strings": value.tolist()}
    if isinstance(value, list | tuple):
        items = [_describe(v, f"{path}.{i}", arrays) for i, v in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {
            "dict": {k: _describe(v, f"{path}.{k}", arrays) for k, v in value.items()}
        }
    if isinstance(value, dict):  # JSON's keys are strings, and classes need not be
        return {"items": _describe([*map(list, value.items())], path, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _describe(value.get_state(), path, arrays)}
    if isinstance(value, FrozenEstimator):
        return {"frozen": _describe(value.estimator, path, arrays)}
    if isinstance(value, StorableMixin) and type(value).__module__.startswith("sedge."):
        state = _describe(_stored_state(value), path, arrays)
        return {"estimator": type(value).__name__, "state": state}
    raise TypeError(
        f"sedge.save stores only sedge's own estimators and plain arrays, but {path} "
        f"is a {type(value).__name__}. Store this model with pickle or joblib."
    )


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Read one array, after checking that the file really holds what it declares."""
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not in NPY format 1.0")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        held = archive.getinfo(name).file_size - member.tell()
        if dtype.kind not in _PLAIN_KINDS or math.prod(shape) * dtype.itemsize != held:
            raise ValueError(f"{name} declares {dtype} {shape} but holds {held} bytes")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _checksum(array: NDArray[Any]) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


class _Arrays:
    """The arrays of a model file. Each is read once, so sizes add up as declared.

    ``shared`` says, for each that the file leaves to a shipped model, which model and
    member that is, and the array's checksum.
    """

    def __init__(self, archive: zipfile.ZipFile, shared: dict[str, Any]) -> None:
        self._archive, self._shared = archive, shared
        self._unread = set(archive.namelist())

    def read(self, name: str) -> NDArray[Any]:
        if name not in self._shared:
            self._unread.remove(name)
            return _read_array(self._archive, name)
        model, member, checksum = self._shared.pop(name)
        with zipfile.ZipFile(_MODELS / f"{model}.npz") as archive:
            array = _read_array(archive, member)
        if _checksum(array) != checksum:
            raise ValueError(f"it was made with another {model!r} than is installed")
        return array


def _restore(value: Any, arrays: _Arrays) -> Any:
    """Undo `_describe`."""
    from sklearn.frozen import FrozenEstimator

    match value:
        case list():
            return [_restore(item, arrays) for item in value]
        case {"array": str(name)}:
            return arrays.read(name)
        case {"strings": list(strings)}:
            return np.array(strings, dtype=object)
        case {"tuple": list(items)}:
            return tuple(_restore(items, arrays))
        case {"dict": dict(entries)}:
            return {k: _restore(v, arrays) for k, v in entries.items()}
        case {"items": list(items)}:
            return dict(_restore(items, arrays))
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(_restore(state, arrays))
            return generator
        case {"estimator": str(name), "state": state}:
            return _rebuild(name, _restore(state, arrays))
        case {"frozen": inner}:
            return FrozenEstimator(_restore(inner, arrays))
        case dict():
            raise ValueError("its description has an unknown entry")
    return value


def _rebuild(class_name: str, state: dict[str, Any]) -> StorableMixin:
    """Make an estimator from its state, which may name nothing but its own parts."""
    estimator: Any = object.__new__(_storable_class(class_name))
    parameters = set(estimator._get_param_names())
    for name in state.keys() - parameters - {"format_version", *estimator._renamed}:
        if name.startswith("_") or not name.endswith("_"):
            raise ValueError(f"{name} is not among the parameters of {class_name}")
    estimator.__setstate__(state)
    if absent := parameters - vars(estimator).keys():
        raise ValueError(f"its {class_name} lacks the parameters {sorted(absent)}")
    return estimator


def save(model: Any, path: PathLike) -> None:
    """Write a model to a file that holds no code.

    Parameters
    ----------
    model : estimator
        Any of sedge's estimators, wrappers included.
    path : str or path
        Where to write, by convention ``*.npz``. The file appears whole or not at all.

    See Also
    --------
    load : Read the file back.
    """
    if not isinstance(model, StorableMixin):
        raise TypeError(
            f"save(model, path) takes one of sedge's estimators first, got "
            f"{type(model).__name__}. If the arguments are not swapped, store it with "
            "pickle or joblib."
        )
    arrays: dict[str, NDArray[Any]] = {}
    _write({"model": _describe(model, "model", arrays)}, arrays, path)


def save_shipped(model: Any, path: PathLike, *, shares_with: str) -> None:
    """Write a model for the package, without the large arrays that another one holds.

    Such a file opens only beside that very model, so `save` never writes one.
    """
    with np.load(_MODELS / f"{shares_with}.npz") as other:
        theirs = {f"{k}.npy": other[k] for k in other.files if k != _DESCRIPTION}
    arrays: dict[str, NDArray[Any]] = {}
    described = _describe(model, "model", arrays)
    shared = {
        name: [shares_with, member, _checksum(array)]
        for name, array in arrays.items()
        for member, twin in theirs.items()
        if array.nbytes >= _LEAST_SHARED_BYTES
        and array.dtype == twin.dtype
        and np.array_equal(array, twin)
    }
    own = {name: array for name, array in arrays.items() if name not in shared}
    _write({"model": described, "shared": shared}, own, path)


def _write(
    entries: dict[str, Any], arrays: dict[str, NDArray[Any]], path: PathLike
) -> None:
    description = {"format_version": FORMAT_VERSION, **entries}
    # Members opened by name carry no date, so equal models give equal files.
    with (
        atomic_write(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        with archive.open(_DESCRIPTION, "w") as member:
            member.write(json.dumps(description, indent=1).encode())
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def load(path: PathLike, *, max_bytes: int = 2**31) -> Any:
    """Read a model written by `save`, running no code from the file.

    Parameters
    ----------
    path : str or path
        The model file.
    max_bytes : int, default=2**31
        A file whose arrays need more memory is refused before they are read.

    Returns
    -------
    estimator
        The model, checked in full.

    Raises
    ------
    ValueError
        If the file is damaged, too large or of a newer format.
    """
    check_number(max_bytes, "max_bytes", at_least=0)
    if path in pretrained_names() and not Path(path).exists():
        raise FileNotFoundError(
            f"There is no file {path}. For the shipped model, call "
            f"sedge.load_pretrained({path!r})."
        )
    # Only the package's own files may share, so that others are bounded by their size.
    is_shipped = Path(path).parent.resolve() == _MODELS.resolve()
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if size > max_bytes:
                    raise ValueError(
                        f"it declares {size:,} bytes of arrays, above max_bytes="
                        f"{max_bytes:,}; raise max_bytes if you trust it"
                    )
                if archive.getinfo(_DESCRIPTION).file_size > _MAX_DESCRIPTION_BYTES:
                    raise ValueError("its description is too long")
                description = json.loads(archive.read(_DESCRIPTION))
                check_format_version(description["format_version"])
                shared = description.get("shared", {})
                if shared and not is_shipped:
                    raise ValueError(
                        "it was copied out of the package, and is not whole; write one "
                        "with sedge.save(sedge.load_pretrained(name), path)"
                    )
                model = _restore(description["model"], _Arrays(archive, shared))
                if not isinstance(model, StorableMixin):
                    raise ValueError("it holds no estimator")
        except _DAMAGE as error:
            raise ValueError(
                f"Cannot load {path}: {error}. sedge.load reads only whole files "
                "written by sedge.save; if this is one, copy or save it again."
            ) from error
    return model


def pretrained_names() -> list[str]:
    """List the models shipped with sedge.

    Returns
    -------
    list of str
        The names that `load_pretrained` takes.
    """
    return sorted(path.stem for path in _MODELS.glob("*.npz"))


def load_pretrained(name: str = "se") -> Any:
    """Load a detector shipped with sedge, trained on BSDS500.

    Parameters
    ----------
    name : str, default="se"
        One of "se", "se-fine", "sketch-tokens", "pb", "gpb", "refined-fast" and
        "refined", or a network: "net-fast", "net", "net-large" or "hed". To detect, a
        network needs the ``networks`` extra, and downloads its trunk once.
        "se-fine" learned BRIND's labels of the same photographs.

    Returns
    -------
    estimator
        A fitted detector of your own: changing it affects no other. It levels the
        exposure of each image, and a wrapper's ``fit`` keeps it as it is.
    """
    check_choice(name, "name", pretrained_names())
    detector = load(_MODELS / f"{name}.npz")
    detector._mark_shipped(name)
    return detector
