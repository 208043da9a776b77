"""Fitted estimators and their results as one safetensors file: arrays, plus JSON.

Loading runs nothing from the file. It only sets attributes on classes marked `storable`,
hands XGBoost its own format, and gives other estimators to skops with its default trust.
That excludes sigsift's own classes, so no file names one of them by its module.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from sigsift.errors import InputError, listed
from sigsift.storage.atomic import write_bytes

T = TypeVar("T", bound=type)
State = dict[str, Any]  # an object's attributes, by name

_TRUSTED = ["numpy.dtype"]  # beyond what skops trusts by itself
_OPTIONAL = {"feature_names_in_", "_sklearn_output_config"}  # scikit-learn sets them at times


class NewerFileError(InputError):
    """A file that only a later version can read."""


class _Unreadable(Exception):
    """A file that is whole, but holds what this version can't use."""


@dataclass(frozen=True)
class StoredClass:
    """How the instances of one class are stored."""

    tag: str
    kind: type
    fitted: tuple[str, ...]
    upgrades: tuple[Callable[[State], State], ...]

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)

    @property
    def fields(self) -> tuple[str, ...]:
        """What every instance has. An estimator has all of `fitted` too, or none."""
        return tuple(field.name for field in fields(self.kind)) if is_dataclass(self.kind) else ()

    def mismatch(self, state: State) -> str:
        """Return how `state` differs from the declared attributes; empty if it doesn't."""
        present = state.keys() - _OPTIONAL
        expected = {*self.fields, *(self.fitted if present & set(self.fitted) else ())}
        differences = {"unknown": present - expected, "missing": expected - present}
        return "; ".join(
            f"{word} field {listed(sorted(names))}" for word, names in differences.items() if names
        )

    def state_of(self, value: object) -> State:
        """Return the attributes to save, without caches and scikit-learn's private notes on a fit."""
        kept = {*self.fields, *_OPTIONAL}
        cached = {k for k, v in vars(self.kind).items() if isinstance(v, cached_property)}
        state = {
            key: item
            for key, item in vars(value).items()
            if key in kept or not (key.startswith("_") or key in cached)
        }
        if mismatch := self.mismatch(state):
            raise InputError(f"This {self.tag} can't be saved, since it wouldn't load: {mismatch}.")
        return state

    def restore(self, state: State, version: int) -> object:
        """Return an instance, from the attributes that `version` saved."""
        if version > self.version:
            raise _Unreadable(
                f"holds a {self.tag} of version {version}, but this sigsift reads up to "
                f"version {self.version}. Upgrade sigsift."
            )
        if version < 1:
            raise ValueError(f"its {self.tag} has the version {version}")
        try:
            for upgrade in self.upgrades[version - 1 :]:
                state = upgrade(state)
        except KeyError as error:
            raise ValueError(f"its {self.tag} has a missing field {error.args[0]}") from error
        if mismatch := self.mismatch(state):
            raise ValueError(f"its {self.tag} doesn't match version {version}: {mismatch}")
        value: object = object.__new__(self.kind)
        vars(value).update(state)
        return value


STORED: dict[str, StoredClass] = {}  # by tag
_BY_CLASS: dict[type, StoredClass] = {}


def storable(
    tag: str, fitted: Sequence[str] = (), upgrades: Sequence[Callable[[State], State]] = ()
) -> Callable[[T], T]:
    """Mark a class whose instances are saved as their dataclass fields and `fitted` attributes.

    The `tag` names it in files for ever, whatever the class comes to be called. Any change to
    the attributes needs one more of the `upgrades`: the n-th turns version n into version n + 1.
    """
    if not isinstance(tag, str):
        raise TypeError('storable needs a tag, as in @storable("Name").')

    def register(kind: T) -> T:
        if tag in STORED:
            raise TypeError(f"The tag {tag!r} belongs to {STORED[tag].kind}. Choose another.")
        STORED[tag] = _BY_CLASS[kind] = StoredClass(tag, kind, tuple(fitted), tuple(upgrades))
        return kind

    return register


def if_fitted(upgrade: Callable[[State], State]) -> Callable[[State], State]:
    """Return an upgrade of fitted attributes, which leaves an estimator that has none as it is."""
    return lambda state: upgrade(state) if "n_features_in_" in state else state


def save(path: Path, value: object) -> None:
    """Write `value` atomically, with a checksum."""
    write_bytes(path, dumps(value))


def dumps(value: object) -> bytes:
    """Return the bytes that `save` writes."""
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
    except _Unreadable as e:
        raise NewerFileError(f"{path} {e}") from e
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


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> object:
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
    if stored := _BY_CLASS.get(kind):
        state = {key: _encode(item, arrays) for key, item in stored.state_of(value).items()}
        return {"object": stored.tag, "version": stored.version, "state": state}
    if (kind.__module__, kind.__name__) == ("sklearn.pipeline", "Pipeline"):
        return {"pipeline": _encode(value.steps, arrays)}
    if (kind.__module__, kind.__name__) == ("xgboost.core", "Booster"):
        return {"booster": keep(value.save_raw("ubj"))}
    return {"skops": keep(_foreign_bytes(value))}


def _foreign_bytes(value: object) -> bytes:
    import skops.io

    content = skops.io.dumps(value)
    if untrusted := sorted(set(skops.io.get_untrusted_types(data=content)) - set(_TRUSTED)):
        raise InputError(
            f"A run can't hold {listed(untrusted)}, because loading it could run foreign code. "
            "Use sigsift's estimators, alone or in a Pipeline, or CVBaggingClassifier without a run."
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
        case {"object": tag, "state": dict(state)}:
            if tag not in STORED:
                raise _Unreadable(
                    f"holds a {tag}, which this sigsift doesn't know. Upgrade sigsift."
                )
            attributes = {key: _decode(item, arrays) for key, item in state.items()}
            return STORED[tag].restore(attributes, tree.get("version", 1))  # format 1 wrote none
        case {"pipeline": steps}:
            from sklearn.pipeline import Pipeline

            return Pipeline(_decode(steps, arrays))
        case {"booster": name}:
            from xgboost import Booster

            return Booster({"nthread": 1}, model_file=bytearray(arrays[name]))
        case {"skops": name}:
            import skops.io

            return skops.io.loads(arrays[name].tobytes(), trusted=_TRUSTED)
        case dict():
            raise _Unreadable(
                f"holds an entry that this sigsift doesn't know: {listed(tree)}. Upgrade sigsift."
            )
    return tree
