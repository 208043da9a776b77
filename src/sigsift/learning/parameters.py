"""Hand the user's `--set KEY=VALUE` to the estimators that a preset is made of."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any

import pydantic

from sigsift.analysis.section import describe
from sigsift.errors import InputError, check_choice, suggest

_OWNED_BY_RUN = ("random_state", "n_jobs", "device")


class Parameters:
    """Each key goes to the first part that asks for it, and one left over is an error."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._left, self._known = dict(values), dict[str, None]()

    def choose(self, key: str, choices: tuple[str, ...]) -> str:
        """Return the user's choice among several names; the first is the default."""
        value = str(self.take(key, choices[0]))
        check_choice(key, value, choices)
        return value

    def take(self, key: str, default: Any) -> Any:
        """Return the user's value as it was given, or the default."""
        self._known[key] = None
        return self._left.pop(key, default)

    def apply(self, estimator: Any, prefix: str = "") -> Any:
        """Set the plain fields of an estimator, each as `key` or `prefix.key`, and check it."""
        hints = typing.get_type_hints(type(estimator))
        for field in dataclasses.fields(estimator):
            if hints[field.name] is Any or field.name in _OWNED_BY_RUN:
                continue
            keys = [f"{prefix}.{field.name}"] if prefix else []
            if field.name not in self._known:
                keys.append(field.name)
            for key in reversed(keys):
                if (value := self.take(key, dataclasses.MISSING)) is not dataclasses.MISSING:
                    setattr(estimator, field.name, _converted(key, value, hints[field.name]))
        if hasattr(estimator, "check"):
            estimator.check()
        return estimator

    def finish(self, name: str, kind: str = "model") -> None:
        """Refuse keys that nothing took."""
        for key in self._left:
            known = sorted(self._known, key=lambda other: "." in other)
            raise InputError(f"The {kind} {name!r} has no parameter {key!r}. {suggest(key, known)}")


def _converted(key: str, value: Any, kind: Any) -> Any:
    if (
        isinstance(value, str)
        and value.lower() in ("none", "null")
        and type(None) in typing.get_args(kind)
    ):
        return None
    if typing.get_origin(kind) is tuple and isinstance(value, str | int):
        value = [item.strip() for item in str(value).strip("[]()").split(",") if item.strip()]
    try:
        return pydantic.TypeAdapter(kind, config={"allow_inf_nan": False}).validate_python(value)
    except pydantic.ValidationError as error:
        raise InputError(f"The parameter {key}: {describe(error, value)}") from None
