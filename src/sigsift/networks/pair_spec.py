"""A network over an event's particles and their pairs, which sums them up for a plain head.

Weights are shared by all particles and by all pairs, a pair's inputs are symmetric in its two
particles, and no input is an absolute azimuth. So the outputs can't depend on the order of the
slots, on empty slots, or on a rotation about the beam.

Stored networks depend on every constant here. Another architecture needs a class of its own.
"""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sigsift.kinematics import Array
from sigsift.networks.spec import Layers, Network, Smear
from sigsift.storage.objects import storable

# What each slot starts with; its scaled features follow. See `features.pairs`.
KINEMATICS = ("present", "pt", "transverse mass", "mass", "rapidity", "eta", "has eta", "phi")
_PAIR_INPUTS, _HEADS = 5, 4
# Peaks in the log of a pair's mass. With them a resonance is one weight, not a shape to learn.
_PEAK_WIDTH = 0.35
_PEAKS = _PEAK_WIDTH * np.arange(-5, 6, dtype=np.float32)
_NOISE = 0.2  # on the scaled inputs in training, against learning single events by heart
_MEASURED = 3  # |η|, pT and mass, which alone get it among a slot's features
_LEAST_SQUARE = 1e-3  # of a mass or a pT, in units of a typical pair's mass


@storable("PairNetwork")
@dataclass(frozen=True)
class PairNetwork(Network):
    """The inherited fields describe the head, which takes two sums and the event's own features.

    A row holds `slots` times the `KINEMATICS` and `slot_features` more, and then those features.
    """

    slots: int = 2
    slot_features: int = 1
    width: int = 32
    paired: int = 24  # later slots are in no pair: these already make 276

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Of the particles, their share in a pair, the pairs, attention, the update and the head."""
        width = self.width
        of_particles = [
            (self.slot_features, width),
            (width, width),
            (_PAIR_INPUTS + len(_PEAKS), width),
        ]
        of_particles += [(width, _HEADS), (2 * width, width)]
        return [(inputs + 1, units) for inputs, units in of_particles] + super().shapes

    def summarise(
        self, layers: Layers, x: Array, xp: ModuleType, smear: Smear
    ) -> tuple[Layers, Array]:
        """Pass one round of messages from the particles to their pairs and back, and return the sums.

        The constant factors bring each sum to order 1.
        """

        def layer(number: int, inputs: Array) -> Array:
            return inputs @ layers[number][0] + layers[number][1]

        known, end = len(KINEMATICS), self.slots * (len(KINEMATICS) + self.slot_features)
        slots = xp.reshape(x[:, :end], (-1, self.slots, end // self.slots))
        slots = xp.transpose(slots, (1, 0, 2))  # (slots, events, columns), which is the fastest
        places = np.triu_indices(min(self.slots, self.paired), 1)
        one, other = (np.eye(self.slots, dtype=np.float32)[place] for place in places)
        ends = [_mixed(picks, slots[..., :known], xp) for picks in (one, other)]
        pair_inputs, is_pair = _pair_inputs(ends[0], ends[1], xp, smear)

        noise = np.float32(_NOISE) * (np.arange(self.slot_features) < _MEASURED)
        particles = _activate(layer(0, smear(slots[..., known:], noise)), xp)
        partners = _mixed(0.7 * (one + other), layer(1, particles), xp)
        pairs = _activate(layer(2, pair_inputs) + partners, xp)
        # Each particle attends to its pairs, so that the likeliest partner isn't lost in a sum.
        attention = xp.exp(3 * xp.tanh(layer(3, pairs) * (1 / 3))) * is_pair
        units = np.eye(_HEADS, dtype=np.float32)[:, np.arange(self.width) % _HEADS]
        shares = 1.5 / (_mixed((one + other).T, attention, xp) + 1e-3)
        messages = _mixed((one + other).T, pairs * (attention @ units), xp) * (shares @ units)
        particles = particles + _activate(
            layer(4, xp.concatenate([particles, messages], axis=2)), xp
        )
        sums = [0.3 * xp.sum(particles * slots[..., :1], axis=0), 0.15 * xp.sum(messages, axis=0)]
        return layers[5:], xp.concatenate([*sums, x[:, end:]], axis=1)


def _mixed(matrix: np.ndarray, values: Array, xp: ModuleType) -> Array:
    """`matrix` times the first axis of `values`. On a CPU that beats gathering and scattering."""
    product = matrix @ xp.reshape(values, (matrix.shape[1], -1))
    return xp.reshape(product, (len(matrix), -1, values.shape[2]))


def _activate(z: Array, xp: ModuleType) -> Array:
    """SiLU with a straight ramp for its sigmoid, which trains a third faster."""
    return z * xp.minimum(xp.maximum(z * 0.25 + 0.5, 0.0), 1.0)


def _pair_inputs(first: Array, second: Array, xp: ModuleType, smear: Smear) -> tuple[Array, Array]:
    """Each pair's inputs, of order 1, and whether it exists."""
    a, b = ({name: p[..., n : n + 1] for n, name in enumerate(KINEMATICS)} for p in (first, second))
    has_eta, pts = a["has eta"] * b["has eta"], a["pt"] * b["pt"]
    turn = xp.abs(a["phi"] - b["phi"])
    delta_phi, delta_eta = xp.minimum(turn, 2 * np.pi - turn), xp.abs(a["eta"] - b["eta"]) * has_eta
    across = 4 * pts * xp.square(xp.sin(delta_phi * 0.5))
    masses = a["transverse mass"] * b["transverse mass"]
    along = 4 * masses * xp.square(xp.sinh((a["rapidity"] - b["rapidity"]) * has_eta * 0.5))
    # In half angles, so that nothing cancels. Without an η this is the transverse mass.
    square = xp.square(a["mass"]) + xp.square(b["mass"]) + 2 * (masses - pts) + along + across
    log_mass = 0.5 * xp.log(xp.abs(square) + _LEAST_SQUARE)
    log_pt = 0.5 * xp.log(xp.abs(xp.square(a["pt"] + b["pt"]) - across) + _LEAST_SQUARE)
    delta_r = xp.sqrt(xp.square(delta_eta) + xp.square(delta_phi))
    peaks = xp.exp(-0.5 * xp.square((log_mass - _PEAKS) * (1 / _PEAK_WIDTH)))
    plain = [1.4 * log_mass, 1.4 * log_pt + 0.4, delta_phi - 1.7, delta_eta - 1.0, delta_r - 2.2]
    noisy = smear(xp.concatenate(plain, axis=2), _NOISE)
    return xp.concatenate([noisy, peaks], axis=2), (pts > 0).astype(np.float32)
