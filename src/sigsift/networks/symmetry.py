"""Rotations about the beam and reflections, on inputs that start with momenta.

A symmetry is (planes, axial): the inputs begin with `planes` pairs of (x, y) components,
followed by `axial` columns that change sign with z.
"""

from types import ModuleType

import numpy as np

from sigsift.features.scaling import WeightedScaler
from sigsift.kinematics import Array
from sigsift.networks.randomness import draws

Symmetry = tuple[int, int]


def _moved(
    inputs: Array, symmetry: Symmetry, cos: Array, sin: Array, flip_y: Array, flip_z: Array
) -> Array:
    planes, axial = symmetry
    column = np.arange(inputs.shape[1])
    in_plane = column < 2 * planes
    x, y, z, fixed = (
        mask.astype(np.float32)
        for mask in (in_plane & (column % 2 == 0), in_plane & (column % 2 == 1),
                     ~in_plane & (column < 2 * planes + axial), column >= 2 * planes + axial)
    )  # fmt: skip
    partner = np.where(in_plane, column ^ 1, column)
    return inputs * (fixed + cos * (x + flip_y * y) + flip_z * z) + inputs[:, partner] * (
        sin * (flip_y * y - x)
    )


def randomly_moved(inputs: Array, symmetry: Symmetry, event_keys: Array, xp: ModuleType) -> Array:
    """Return each event with its own rotation and reflections."""
    uniform = (draws(event_keys, 3) >> 8).astype(np.float32) / 2**24
    angle, signs = 2 * np.pi * uniform[:, :1], xp.where(uniform[:, 1:] < 0.5, -1.0, 1.0)
    return _moved(inputs, symmetry, xp.cos(angle), xp.sin(angle), signs[:, :1], signs[:, 1:])


def even_images(count: int) -> np.ndarray:
    """Return rows of (cos, sin, sign of y, sign of z): even rotations, with the reflections in turn."""
    k = np.arange(count, dtype=np.float32)
    angles = 2 * np.pi * k / count
    return np.column_stack([np.cos(angles), np.sin(angles), (-1) ** k, (-1) ** (k // 2)])


def copies(inputs: Array, symmetry: Symmetry, images: np.ndarray) -> list[Array]:
    """Return the inputs under each of `images`, which prediction averages."""
    if not any(symmetry):
        return [inputs]
    return [_moved(inputs, symmetry, *image) for image in images]


def respect(scaler: WeightedScaler, symmetry: Symmetry) -> None:
    """Make a fitted scaler commute with the symmetry: no shift, and one scale for x and y."""
    paired, moving = 2 * symmetry[0], 2 * symmetry[0] + symmetry[1]
    squares = np.square(scaler.scale_[:moving]) + np.square(scaler.mean_[:moving])
    squares[:paired] = squares[:paired].reshape(-1, 2).mean(1).repeat(2)
    scaler.mean_[:moving], scaler.scale_[:moving] = 0, np.sqrt(squares)
