"""A whole bag as one C++ header, and its scores from a compiler."""

import base64
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from sigsift.errors import InputError, SigsiftError
from sigsift.export.cpp_loops import TYPES, Function
from sigsift.export.deployed import Deployed
from sigsift.export.tracing import Graph
from sigsift.storage.atomic import write_bytes

DEFAULT_NAME = "sigsift_model"
_LONGEST_LITERAL = 60_000  # characters; a compiler needn't take over 65,536
_LINE = 4000  # letters of constants
_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t
char16_t char32_t class compl concept const const_cast consteval constexpr constinit continue co_await
co_return co_yield decltype default delete do double dynamic_cast else enum explicit export extern false
float for friend goto if inline int long main mutable namespace new noexcept not not_eq nullptr operator or or_eq
private protected public register reinterpret_cast requires return short signed sizeof static static_assert
static_cast std struct switch template this thread_local throw true try typedef typeid typename union unsigned using
virtual void volatile wchar_t while xor xor_eq"""
_DRIVER = """
#include <cstdio>
#include "model.h"
int main() {{
  using namespace {name};
  float row[input_count], found[1 + output_count];
  std::int64_t id[id_count + 1];
  while (std::fread(row, sizeof row, 1, stdin) && std::fread(id, sizeof id, 1, stdin)) {{
    found[0] = score(row, id);
    outputs(row, found + 1, id);
    std::fwrite(found, sizeof(float), {columns}, stdout);
  }}
}}
"""


def check_name(name: str) -> None:
    """Refuse what can't be a namespace."""
    for part in name.split("::"):
        if not re.fullmatch(r"[A-Za-z]\w*", part, re.ASCII) or part in _KEYWORDS.split():
            raise InputError(
                f"--name must be a C++ namespace such as my_search::bdt, but is {name!r}."
            )


def build(model: Deployed, name: str, inputs: Sequence[str], metadata: Mapping[str, Any]) -> str:
    """Return the header's text. Members that differ only in their constants share their code."""
    members = [
        Function(model.outputs(n, model.inputs(Graph(), 1))) for n in range(len(model.estimators))
    ]
    folds = None
    if model.split.routes:
        folds = Function(np.stack(model.folds(model.inputs(Graph(), 1)), axis=0))
    graph = Graph()
    outputs = graph.input("outputs", np.ones((1, members[0].size), np.float32))
    discriminant = Function(model.discriminant(outputs, model.inputs(graph, 1).variable))
    bodies = list(dict.fromkeys(member.body for member in members))
    values = _stored([*members, *filter(None, [folds]), discriminant]) | {
        "name": name,
        "model": model,
        "inputs": inputs,
        "missing": "" if model.missing is None else f" or {model.missing:g}",
        "cut": "std::numeric_limits<double>::quiet_NaN()"
        if metadata["cut"] is None
        else repr(metadata["cut"]),
        "metadata": json.dumps(metadata),
        "bodies": bodies,
        "body_of": [bodies.index(member.body) for member in members],
        "folds": folds and folds.body,
        "discriminant": discriminant.body,
        "outputs": members[0].size,
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("sigsift.export"), undefined=jinja2.StrictUndefined,
        trim_blocks=True, keep_trailing_newline=True,
    )  # fmt: skip
    templates.filters["literal"] = _literal
    guard = (
        "SIGSIFT_"
        + hashlib.sha256(repr([name, metadata, values["arrays"]]).encode()).hexdigest()[:16].upper()
    )
    return templates.get_template("model.h").render(values, guard=guard)


def _literal(text: str) -> str:
    """Return any text as a string literal, or as a list of characters if it is too long for one."""
    if len(text.encode()) > _LONGEST_LITERAL:
        return "{" + "".join(f"'\\{byte:03o}'," for byte in text.encode()) + "0}"
    letters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return '"' + "".join(letters) + '"'


def _stored(functions: Sequence[Function]) -> dict[str, Any]:
    """All constants in one array for each type, and where each function's and each forest's start."""
    parts = {name: [np.zeros(1, name)] for name in TYPES}
    starts, forests = [], [0]

    def end(name: str) -> int:
        return sum(map(len, parts[name]))

    for function in functions:
        starts.append({name: end(name) for name in TYPES} | {"forest": len(forests)})
        for name, array in function.constants.arrays.items():
            parts[name] += array
        for words in function.forests:
            forests.append(end("int64"))
            parts["int64"].append(words)
    arrays = {}
    for name, array in parts.items():
        text = base64.b64encode(np.concatenate(array).tobytes()).decode()
        lines = [f'"{text[start : start + _LINE]}"' for start in range(0, len(text), _LINE)]
        step = _LONGEST_LITERAL // _LINE
        literals = ["\n".join(lines[start : start + step]) for start in range(0, len(lines), step)]
        arrays[name] = TYPES[name], end(name), ",\n".join(literals)
    return {"arrays": arrays, "starts": starts, "forests": forests}


def compiler() -> list[str] | None:
    """Return the command in `CXX`, or else the system's."""
    command = shlex.split(os.environ.get("CXX") or "c++")
    return command if shutil.which(command[0]) else None


def columns(
    command: list[str],
    header: str,
    name: str,
    count: int,
    rows: np.ndarray,
    ids: np.ndarray,
    folder: Path,
) -> np.ndarray:
    """Return the scores and then outputs, `count` in all, of shape (count, rows).

    `folder` is for scratch.
    """
    write_bytes(folder / "model.h", header.encode())
    write_bytes(folder / "check.cpp", _DRIVER.format(name=name, columns=count).encode())
    padded = np.pad(ids.astype(np.int64), ((0, 0), (0, 1)))
    given = np.hstack([np.ascontiguousarray(array).view(np.uint8) for array in (rows, padded)])
    try:
        build = [*command, "-std=c++17", "-O2", "check.cpp", "-o", "check"]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
        done = subprocess.run(
            [folder / "check"], input=given.tobytes(), check=True, capture_output=True
        )
    except subprocess.CalledProcessError as error:
        raise SigsiftError(
            f"The header couldn't be checked with {command[0]}, so it wasn't written. Set CXX to a "
            f"C++17 compiler. {error.stderr.decode(errors='replace')[:500] or error}"
        ) from error
    return np.frombuffer(done.stdout, np.float32).reshape(-1, count).T
