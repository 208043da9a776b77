"""A table of checked settings, and the kinds of value that they share."""

import re
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat
from pydantic_core import ErrorDetails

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
    internal_keys: ClassVar[frozenset[str]] = frozenset()  # which only a run records
    misplaced_keys: ClassVar[dict[str, str]] = {}  # what to say of a key that belongs elsewhere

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
        if key.casefold() in cls.misplaced_keys:
            return cls.misplaced_keys[key.casefold()]
        if key.casefold() in Section.outermost_keys:
            return f"{key!r} is a key of the whole analysis, so move it above the first [table]."
        return f"there is no key {key!r}. {suggest(key, cls.user_keys())}"

    @classmethod
    def user_keys(cls) -> list[str]:
        """Return the keys that a user may give."""
        return [key for key in cls.model_fields if key not in cls.internal_keys]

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
            raise InputError(f"{source}: {describe(error, values)}") from None

    def changed(self, **values: Any) -> Self:
        """Return a copy with other values."""
        return self.model_copy(update=values)


def describe(error: pydantic.ValidationError, values: object, table: str = "") -> str:
    """Return pydantic's findings about the `values` of a table as plain sentences, one for each key."""
    by_place: dict[str, list[ErrorDetails]] = {}
    for item in error.errors():
        place = ".".join(filter(None, [table, _place(item, values)]))
        by_place.setdefault(place, []).append(item)
    # A value that may have several forms is judged as the one that it comes nearest to.
    places = [p for p in by_place if not any(other.startswith(f"{p}.") for other in by_place)]
    sentences = (f"{place}: " * bool(place) + _problem(by_place[place]) for place in places)
    return " ".join(text if text[-1] in ".?" else f"{text}." for text in sentences)


def _place(item: ErrorDetails, values: Any) -> str:
    """Return the dotted key of a finding. pydantic also names the forms that it tried."""
    keys = []
    for step in item["loc"]:
        if isinstance(values, dict):
            found = [key for key in values if str(step) in (str(key), str(key).casefold())]
            if found or (item["type"] == "missing" and step == item["loc"][-1]):
                keys.append(str(step))
                values = values[found[0]] if found else None
        elif isinstance(values, list | tuple) and isinstance(step, int):
            keys.append(str(step))
            values = values[step] if step < len(values) else None
    return ".".join(keys)


def _problem(items: list[ErrorDetails]) -> str:
    for item in items:
        if item["type"] == "value_error":
            return item["msg"].removeprefix("Value error, ")
        if item["type"] == "missing":
            return "is required"
    of_value = [item for item in items if item["type"] not in _FORMS]
    wanted = [re.sub(r"^\w+ should (be )?", "", item["msg"]) for item in of_value]
    if all(item["type"] == "literal_error" for item in of_value):
        wanted += [_FORMS[item["type"]] for item in items if item["type"] in _FORMS]
    verb = "must" if wanted[0].startswith(("have", "match")) else "must be"
    return f"{verb} {' or '.join(dict.fromkeys(wanted))}, but is {items[0]['input']!r}"


_FORMS = {
    **dict.fromkeys(["dict_type", "model_type", "model_attributes_type"], "a table"),
    **dict.fromkeys(["list_type", "tuple_type"], "a list"),
    **dict.fromkeys(["float_type", "float_parsing"], "a number"),
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "a whole number"),
    **dict.fromkeys(["bool_type", "bool_parsing"], "true or false"),
    "string_type": "a text in quotes",
}
