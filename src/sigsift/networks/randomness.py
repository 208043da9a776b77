"""Random numbers as a hash of (seed, epoch, layer, event, block).

Nothing carries over from one draw to the next. So the Numba and JAX trainers draw the
same dropout masks on any device, and training can resume at any epoch.
"""

import numpy as np

from sigsift.kinematics import Array

# Two xorshift-multiply rounds, with the constants of MurmurHash3's finaliser.
MIX_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))
BLOCK_STRIDE = 0x9E3779B9


def mix(values: Array) -> Array:
    """Scramble a NumPy or JAX array of uint32."""
    for shift, factor in MIX_ROUNDS:
        values = (values ^ (values >> np.uint32(shift))) * np.uint32(factor)
    return values


def draws(event_keys: Array, count: int) -> Array:
    """Uniform uint32 of shape (events, count) from keys of shape (events,)."""
    return mix(event_keys[:, None] + np.arange(count, dtype=np.uint32) * np.uint32(BLOCK_STRIDE))


def drop_threshold(rate: float) -> np.uint32:
    """A block is dropped when its draw is below this."""
    return np.uint32(rate * 2**32)


def epoch_plan(seed: int, epoch: int, events: int, streams: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the events in one epoch, and `streams` keys.

    Event `i` has the key `mix(keys[stream] + i)`. Stream `n` drops the inputs of layer
    `n`, and the last stream picks the event's rotation and reflections, or its noise.
    """
    generator = np.random.default_rng([seed, 1, epoch])
    keys = generator.integers(2**32, size=streams, dtype=np.uint32)
    return generator.permutation(events).astype(np.int32), keys
