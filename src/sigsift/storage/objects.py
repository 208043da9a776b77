"""Fitted estimators and their results as one safetensors file: arrays, plus JSON.

Loading runs nothing from the file. It only sets attributes on classes marked `storable`,
hands XGBoost its own format, and gives other estimators to skops with its default trust.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from sigsift.errors import InputError, listed
from sigsift.storage.atomic import write_bytes

T = TypeVar("T", bound=type)

_CLASSES: dict[str, type] = {}
_TRUSTED = ["numpy.dtype"]  # beyond what skops trusts by itself


def storable(kind: T) -> T:
    """Mark a class whose instances are saved as their attributes, under the class's name."""
    _CLASSES[kind.__name__] = kind
    return kind


def save(path: Path, value: Any) -> None:
    """Write `value` atomically, with a checksum."""
    write_bytes(path, dumps(value))


def dumps(value: Any) -> bytes:
    """The bytes that `save` writes."""
    arrays: dict[str, np.ndarray] = {}
    tree = json.dumps(_encode(value, arrays)).encode()
    arrays["tree"] = np.frombuffer(tree, np.uint8)
    return safetensors.numpy.save({**arrays, "sha256": _digest(arrays)})


def load(path: Path) -> Any:
    """Read what `save` wrote, or name the file as damaged."""
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        if not np.array_equal(arrays.pop("sha256"), _digest(arrays)):
            raise ValueError("its checksum doesn't match")
        return _decode(json.loads(arrays["tree"].tobytes()), arrays)
    except (
        safetensors.SafetensorError,
        FileNotFoundError,
        LookupError,
        TypeError,
        ValueError,
    ) as e:
        raise InputError(f"{path} is damaged ({e}). Restore it from a copy, or train again.") from e


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.data)
    return np.frombuffer(digest.digest(), np.uint8)


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    def keep(array: np.ndarray | bytes | bytearray) -> str:
        name = str(len(arrays))
        is_array = isinstance(array, np.ndarray)
        arrays[name] = np.asarray(array, order="C") if is_array else np.frombuffer(array, np.uint8)
        return name

    kind = type(value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if kind is list:
        return [_encode(item, arrays) for item in value]
    if kind is tuple:
        return {"tuple": _encode(list(value), arrays)}
    if kind is dict:
        return {"dict": [_encode(list(item), arrays) for item in value.items()]}
    if isinstance(value, np.ndarray):
        return {"texts": value.tolist()} if value.dtype.kind in "OU" else {"array": keep(value)}
    if _CLASSES.get(kind.__name__) is kind:
        state = {key: _encode(item, arrays) for key, item in vars(value).items()}
        return {"object": kind.__name__, "state": state}
    if (kind.__module__, kind.__name__) == ("sklearn.pipeline", "Pipeline"):
        return {"pipeline": _encode(value.steps, arrays)}
    if (kind.__module__, kind.__name__) == ("xgboost.core", "Booster"):
        return {"booster": keep(value.save_raw("ubj"))}
    return {"skops": keep(_foreign_bytes(value))}


def _foreign_bytes(value: Any) -> bytes:
    import skops.io

    content = skops.io.dumps(value)
    if untrusted := sorted(set(skops.io.get_untrusted_types(data=content)) - set(_TRUSTED)):
        raise InputError(
            f"A run can't hold {listed(untrusted)}, because loading it could run foreign code. "
            "Use sigsift's estimators, or CVBaggingClassifier without a run."
        )
    return content


def _decode(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    match tree:
        case list():
            return [_decode(item, arrays) for item in tree]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": items}:
            return dict(_decode(items, arrays))
        case {"texts": items}:
            return np.array(items, object)
        case {"array": name}:
            return arrays[name]
        case {"object": name, "state": state}:
            value: Any = object.__new__(_CLASSES[name])
            vars(value).update({key: _decode(item, arrays) for key, item in state.items()})
            return value
        case {"pipeline": steps}:
            from sklearn.pipeline import Pipeline

            return Pipeline(_decode(steps, arrays))
        case {"booster": name}:
            from xgboost import Booster

            return Booster({"nthread": 1}, model_file=bytearray(arrays[name]))
        case {"skops": name}:
            import skops.io

            return skops.io.loads(arrays[name].tobytes(), trusted=_TRUSTED)
    return tree
