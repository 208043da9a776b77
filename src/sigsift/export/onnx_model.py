"""A whole bag as one ONNX model, from raw columns to the score."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from sigsift.export.deployed import Deployed
from sigsift.export.forests import Forest
from sigsift.export.stacking import stacked
from sigsift.export.tracing import Graph, Value, identity, needed_for, summed
from sigsift.tasks.resources import usable_cores

_OPSETS = {"": 18, "ai.onnx.ml": 3}
_IR_VERSION = 8
_EXAMPLE_ROWS = 61  # a length that few other axes have
_RUN_AT_ONCE = 256


def build(model: Deployed, metadata: Mapping[str, str]) -> bytes:
    """Return the serialised model.

    With a split by id, it averages the members that left the event out.
    """
    inputs, split = model.inputs(Graph(), _EXAMPLE_ROWS), model.split
    outputs = [model.outputs(number, inputs) for number in range(len(model.estimators))]
    if split.routes:
        folds = model.folds(inputs)
        outputs = [
            np.where(folds[number // split.folds][:, None] == number % split.folds, output, 0.0)
            for number, output in enumerate(outputs)
        ]
    mean = (summed(outputs) / model.averaged).astype(np.float32)
    results = {"score": model.discriminant(mean, inputs.variable)}
    if model.classes:
        results["outputs"] = mean[:, : model.classes]  # without any slopes
    written = helper.make_model(
        graph_of(results),
        opset_imports=[helper.make_opsetid(*item) for item in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="sigsift",
    )
    helper.set_model_props(written, dict(metadata))
    onnx.checker.check_model(written)
    return written.SerializeToString()


def graph_of(traced: Mapping[str, Any]) -> onnx.GraphProto:
    """Return the graph of named results, whose first axis is the rows."""
    results = dict(zip(traced, stacked(list(traced.values())), strict=True))
    names: dict[Hashable, str] = {value.number: name for name, value in results.items()}
    nodes, constants, inputs = [], [], []

    def name_of(item: Any) -> str:
        if (key := identity(item)) not in names:
            names[key] = f"v{len(names)}"
            if not isinstance(item, Value):
                constants.append(numpy_helper.from_array(item, names[key]))
        return names[key]

    for value in needed_for(results.values()):
        kind, attributes = value.kind, dict(value.attributes)
        if kind == "Input":
            names[value.number] = attributes["name"]
            inputs.append(_described(attributes["name"], value))
            continue
        if kind == "Forest":
            kind, attributes = "TreeEnsembleRegressor", _ensemble(attributes["forest"])
        elif kind == "Cast":
            attributes["to"] = helper.np_dtype_to_tensor_dtype(attributes["to"])
        # Some versions of ONNX Runtime derive names from a node's, and refuse two that are equal.
        operands, name = list(map(name_of, value.inputs)), name_of(value)
        nodes.append(helper.make_node(kind, operands, [name], f"{kind}_{name}", **attributes))
    outputs = [_described(*pair) for pair in results.items()]
    return helper.make_graph(
        nodes,
        "sigsift",
        sorted(inputs, key=lambda graph_input: graph_input.name != "events"),
        outputs,
        constants,
    )


def _described(name: str, value: Value) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, kind, ["rows", *value.shape[1:]])


def _ensemble(forest: Forest) -> dict[str, Any]:
    table: dict[str, list[Any]] = {}

    def add(prefix: str, **columns: np.ndarray) -> None:
        for name, values in columns.items():
            table.setdefault(f"{prefix}_{name}", []).extend(values.tolist())

    for number, tree in enumerate(forest.trees):
        is_leaf, leaves = tree.left < 0, np.flatnonzero(tree.left < 0)
        add(
            "nodes", treeids=np.full(len(is_leaf), number), nodeids=np.arange(len(is_leaf)),
            featureids=np.where(is_leaf, 0, tree.features), values=tree.values,
            modes=np.where(is_leaf, "LEAF", "BRANCH_LT"), truenodeids=tree.left.clip(0),
            falsenodeids=tree.right.clip(0), missing_value_tracks_true=tree.undefined_goes_left.astype(int),
        )  # fmt: skip
        add(
            "target", treeids=np.full(len(leaves), number), nodeids=leaves,
            ids=np.full(len(leaves), tree.target), weights=tree.values[leaves],
        )  # fmt: skip
    return table | {"domain": "ai.onnx.ml", "n_targets": forest.targets}


def run(model: bytes, features: np.ndarray, event_ids: np.ndarray) -> np.ndarray:
    """Return the model's scores in ONNX Runtime; `event_ids` has the shape (rows, id columns)."""
    return columns(model, features, event_ids)[0]


def columns(model: bytes, features: np.ndarray, event_ids: np.ndarray) -> np.ndarray:
    """Return the scores and then any outputs, of shape (columns, rows)."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, usable_cores()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {
        "events": features,
        "event_id": event_ids[:, 0] if event_ids.shape[1] == 1 else event_ids,
    }
    parts = (
        session.run(
            None,
            {
                graph_input.name: feed[graph_input.name][start : start + _RUN_AT_ONCE]
                for graph_input in session.get_inputs()
            },
        )
        for start in range(0, len(features), _RUN_AT_ONCE)
    )
    return np.vstack([np.column_stack(part) for part in parts]).T
