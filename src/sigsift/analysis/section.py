"""A table of checked settings, and the kinds of value that they share."""

from enum import IntEnum
from typing import Annotated, Any, ClassVar, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.errors import InputError, suggest


def one_or_more(value: Any) -> Any:
    """Take a lone text for a list of one."""
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[str], BeforeValidator(one_or_more)]
Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]


def not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"give a number, not {str(value).lower()}")
    return value


Positive = Annotated[FiniteFloat, Field(gt=0), BeforeValidator(not_boolean)]


class Stage(IntEnum):
    """The first stage whose result a setting can change. A field's annotation names it."""

    LEARN = 1  # what the members take as inputs; also of every field that names no stage
    SELECT = 2  # which events a training has, and their weights
    SCORE = 3  # the further rows and values that a run's tables hold
    ASSESS = 4
    PRESENT = 5


class Section(pydantic.BaseModel):
    """Settings that refuse an unknown key, and suggest the one that was meant."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
    outermost_keys: ClassVar[frozenset[str]] = frozenset()  # TOML puts a late one into a table

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if unknown := [key for key in values if key.casefold() not in cls.model_fields]:
            raise ValueError(" ".join(map(cls._no_such_key, unknown[:10])))
        if len(folded := {key.casefold(): value for key, value in values.items()}) < len(values):
            raise ValueError("a key stands twice, in different letter case")
        return folded

    @classmethod
    def _no_such_key(cls, key: str) -> str:
        if key.casefold() in Section.outermost_keys:
            return f"{key!r} is a key of the whole analysis, so move it above the first [table]."
        return f"there is no key {key!r}. {suggest(key, cls.model_fields)}"

    @classmethod
    def keys_of(cls, first: Stage, last: Stage = Stage.PRESENT) -> set[str]:
        """Return the keys whose stage is from `first` to `last`."""
        return {
            key
            for key, field in cls.model_fields.items()
            if first
            <= next((m for m in field.metadata if isinstance(m, Stage)), Stage.LEARN)
            <= last
        }

    @classmethod
    def checked(cls, values: dict[str, Any], source: str) -> Self:
        """Validate, with all problems in one message."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            raise InputError(f"{source}: {describe(error)}") from None

    def changed(self, **values: Any) -> Self:
        """A copy with other values."""
        return self.model_copy(update=values)


def describe(error: pydantic.ValidationError) -> str:
    """pydantic's findings as plain sentences, one for each key."""
    problems: dict[str, str] = {}
    for item in error.errors():
        place = ".".join(str(part) for part in item["loc"])
        message = item["msg"].removeprefix("Value error, ")
        if item["type"] not in ("value_error", "missing"):
            message = f"{message.replace('Input should', 'must')}, but is {item['input']!r}"
        problems.setdefault(place, message if message[-1] in ".?" else message + ".")
    return " ".join(f"{place}: {text}" if place else text for place, text in problems.items())
