"""Training and prediction on the sparse kernel."""

from collections.abc import Sequence

import numpy as np

from sigsift.networks import kernel
from sigsift.networks.layout import Layout, Rules, layout_of, pack, unpack, workspace
from sigsift.networks.randomness import drop_threshold
from sigsift.networks.steps import Epoch, Examples, Method, State

_PREDICTION_BATCH = 192
_STEPS = 32  # batches in one call of the kernel; Python sees an interrupt between calls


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
        method, events, loss = self._method, (*self._examples, _plain(epoch.weights)), 0.0
        drop_rates = np.array(method.network.drop_rates)
        rules = Rules(
            momentum=np.float32(epoch.momentum),
            l1=_plain(method.l1),
            l2=_plain(method.l2),
            keys=epoch.keys,
            thresholds=np.array([drop_threshold(rate) for rate in drop_rates]),
            scales=_plain(1 / (1 - drop_rates)),
            softmax=method.network.softmax,
        )
        for step in range(0, len(epoch.rates), _STEPS):
            order = epoch.order[step * method.batch_size : (step + _STEPS) * method.batch_size]
            batches = order, method.batch_size, _plain(epoch.rates[step : step + _STEPS])
            loss += kernel.train(
                self._parameters, self._velocities, self._layout, rules, self._work, events, batches
            )
        return loss / len(epoch.order)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        return _outputs(self._parameters, self._layout, inputs)

    def state(self) -> State:
        return [unpack(flat, self._layout) for flat in (self._parameters, self._velocities)]


def outputs(layers: Sequence[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """Return the output layer's sums, reading only the rows of each block's winner."""
    return _outputs(pack(layers), layout_of(layers), inputs)


def _outputs(parameters: np.ndarray, layout: Layout, inputs: np.ndarray) -> np.ndarray:
    zero, none = np.float32(0), np.zeros(len(layout.rows), np.uint32)
    rules = Rules(zero, _plain(none), _plain(none), none, none, _plain(none + 1), False)
    work, inputs = workspace(layout, _PREDICTION_BATCH), _plain(inputs)
    result = np.empty((len(inputs), layout.blocks[-1]), np.float32)
    for start in range(0, len(inputs), _STEPS * _PREDICTION_BATCH):
        part = slice(start, start + _STEPS * _PREDICTION_BATCH)
        kernel.predict(
            parameters, layout, rules, work, inputs[part], _PREDICTION_BATCH, result[part]
        )
    return result


def _plain(values: object) -> np.ndarray:
    """The one array type that the kernel is compiled for."""
    return np.require(np.asarray(values), np.float32, ["C", "W"])
