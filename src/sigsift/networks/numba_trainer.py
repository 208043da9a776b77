"""Training and prediction on the sparse kernel."""

from collections.abc import Sequence

import numpy as np

from sigsift.networks import kernel
from sigsift.networks.layout import Layout, Rules, layout_of, pack, unpack, workspace
from sigsift.networks.randomness import drop_threshold
from sigsift.networks.steps import Epoch, Examples, Method, State

_PREDICTION_BATCH = 192


class NumbaTrainer:
    """SGD with momentum for LWTA networks with blocks of 3, on one core."""

    def __init__(
        self, method: Method, examples: Examples, state: State, connected: np.ndarray | None
    ) -> None:
        self._method, self._examples = method, Examples(*map(_plain, examples))
        self._layout = layout_of(state[0], connected)
        self._parameters, self._velocities = map(pack, state)
        self._work = workspace(self._layout, method.batch_size)

    def run(self, epoch: Epoch) -> float:
        method, (inputs, targets), loss = self._method, self._examples, 0.0
        drop_rates, weights = np.array(method.network.drop_rates), _plain(epoch.weights)
        rules = Rules(
            rate=np.float32(0),
            momentum=np.float32(epoch.momentum),
            l1=_plain(method.l1),
            l2=_plain(method.l2),
            keys=epoch.keys,
            thresholds=np.array([drop_threshold(rate) for rate in drop_rates]),
            scales=_plain(1 / (1 - drop_rates)),
            softmax=method.network.softmax,
        )
        for step, rate in enumerate(epoch.rates):
            batch = epoch.order[step * method.batch_size : (step + 1) * method.batch_size]
            shared = self._layout, rules._replace(rate=rate), self._work
            kernel.forward(self._parameters, *shared, inputs, batch)
            loss += kernel.backward(
                self._parameters, self._velocities, *shared, targets, weights, batch
            )
        return loss / len(epoch.order)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        return _outputs(self._parameters, self._layout, inputs)

    def state(self) -> State:
        return [unpack(flat, self._layout) for flat in (self._parameters, self._velocities)]


def outputs(layers: Sequence[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """The output layer's sums, reading only the rows of each block's winner."""
    return _outputs(pack(layers), layout_of(layers), inputs)


def _outputs(parameters: np.ndarray, layout: Layout, inputs: np.ndarray) -> np.ndarray:
    zero, none = np.float32(0), np.zeros(len(layout.rows), np.uint32)
    rules = Rules(zero, zero, _plain(none), _plain(none), none, none, _plain(none + 1), False)
    work, inputs = workspace(layout, _PREDICTION_BATCH), _plain(inputs)
    result = np.empty((len(inputs), layout.blocks[-1]), np.float32)
    for start in range(0, len(inputs), _PREDICTION_BATCH):
        batch = np.arange(start, min(start + _PREDICTION_BATCH, len(inputs)), dtype=np.int32)
        kernel.forward(parameters, layout, rules, work, inputs, batch)
        result[batch] = work.outputs[: len(batch)]
    return result


def _plain(values: object) -> np.ndarray:
    """The one array type that the kernel is compiled for."""
    return np.require(np.asarray(values), np.float32, ["C", "W"])
