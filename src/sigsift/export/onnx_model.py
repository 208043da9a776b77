"""A whole bag as one ONNX model, from raw columns to the score."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from sigsift.export.estimators import columns_of, traced
from sigsift.export.tracing import Graph, Value
from sigsift.folds import Split, feature_key, hashed_folds, reduce_ids
from sigsift.tasks.resources import usable_cores

_OPSETS = {"": 18, "ai.onnx.ml": 3}
_IR_VERSION = 8
_EXAMPLE_ROWS = 2


def build(
    estimators: Sequence[Any],
    split: Split,
    discriminant: Callable[..., np.ndarray],
    width: int,
    id_columns: int,
    missing: float | None,
    metadata: Mapping[str, str],
    with_outputs: bool = False,
    has_variable: bool = False,
    parameters: int = 0,
) -> bytes:
    """The serialised model. With a split by id, it averages the members that left the event out."""
    graph = Graph()
    total_width = width + has_variable + parameters
    inputs = [helper.make_tensor_value_info("events", TensorProto.FLOAT, ["rows", total_width])]
    events: Any = Value(graph, "events", np.ones((_EXAMPLE_ROWS, total_width), np.float32))
    x = events[:, : width + has_variable] if parameters else events
    if missing is not None:
        x = np.where(x == np.float32(missing), np.nan, x)
    x, variable = (x[:, :width], x[:, width]) if has_variable else (x, None)
    taken = np.concatenate([x, events[:, -parameters:]], axis=1) if parameters else x
    outputs = [traced(member, taken).astype(np.float32).astype(np.float64) for member in estimators]

    if split.routes:
        if id_columns:
            shape = [id_columns] * (id_columns > 1)
            inputs.append(
                helper.make_tensor_value_info("event_id", TensorProto.INT64, ["rows", *shape])
            )
            given = Value(graph, "event_id", np.ones((_EXAMPLE_ROWS, *shape), np.int64))
            keys = reduce_ids([given[:, n] for n in range(id_columns)]) if shape else given
        else:
            keys = feature_key(columns_of(x))
        for number, own in enumerate(outputs):
            folds = hashed_folds(keys, split.folds, number // split.folds, split.seed)
            outputs[number] = np.where(folds[:, None] == number % split.folds, own, 0.0)
    total: Any = sum(outputs)
    mean = (total / (split.repeats if split.routes else len(outputs))).astype(np.float32)
    score: Any = discriminant(mean, variable)

    graph.append("Identity", [score.name], "score")
    results = [helper.make_tensor_value_info("score", TensorProto.FLOAT, ["rows"])]
    if with_outputs:
        graph.append("Identity", [mean.name], "outputs")
        results.append(
            helper.make_tensor_value_info("outputs", TensorProto.FLOAT, ["rows", mean.shape[1]])
        )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "sigsift", inputs, results, graph.constants),
        opset_imports=[helper.make_opsetid(*item) for item in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="sigsift",
    )
    helper.set_model_props(model, dict(metadata))
    onnx.checker.check_model(model)
    return model.SerializeToString()


def run(model: bytes, features: np.ndarray, event_ids: np.ndarray) -> np.ndarray:
    """The model's scores in ONNX Runtime; `event_ids` has the shape (rows, id columns)."""
    return columns(model, features, event_ids)[0]


def columns(model: bytes, features: np.ndarray, event_ids: np.ndarray) -> np.ndarray:
    """The scores and then any outputs, of shape (columns, rows)."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, usable_cores()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {
        "events": features,
        "event_id": event_ids[:, 0] if event_ids.shape[1] == 1 else event_ids,
    }
    results = session.run(None, {item.name: feed[item.name] for item in session.get_inputs()})
    return np.column_stack(results).T
