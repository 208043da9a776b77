"""XGBoost's trees, as an operation of a traced graph."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sigsift.export.tracing import Value

if TYPE_CHECKING:
    from xgboost import Booster


class Tree(NamedTuple):
    """Arrays by node. An event goes left if its feature is below the node's value."""

    target: int  # the output that it adds to
    left: np.ndarray  # negative at a leaf, whose value is its result
    right: np.ndarray
    features: np.ndarray
    values: np.ndarray
    undefined_goes_left: np.ndarray


@dataclass(frozen=True, eq=False)
class Forest:
    """Each of its `targets` is a sum of trees."""

    trees: list[Tree]
    targets: int


def tree_sums(booster: "Booster", x: Value, targets: int) -> Value:
    """float32 of shape (events, targets)."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = [
        Tree(
            target, np.array(tree["left_children"]), np.array(tree["right_children"]),
            np.array(tree["split_indices"]), np.array(tree["split_conditions"], np.float32),
            np.array(tree["default_left"], bool),
        )
        for target, tree in zip(model["tree_info"], model["trees"], strict=True)
    ]  # fmt: skip
    return x.graph.node("Forest", [x], x.example[:, [0] * targets], forest=Forest(trees, targets))
