"""MNIST, from the usual IDX files or from `.npz` files with `images` and `labels`."""

import gzip
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from sigsift.analysis.paths import expand
from sigsift.errors import InputError

_IDX_IMAGES = re.compile(r"images([-.])idx3")
_UNSIGNED_BYTES = b"\0\0\x08"


def read_digits(place: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels in [0, 1] of shape (digits, pixels), and labels, from a folder, a file or a glob."""
    paths = [
        found
        for path in expand(place)
        for found in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    paths = [p for p in paths if p.suffix == ".npz" or _IDX_IMAGES.search(p.name)]
    paths = [
        p for p in paths if not (p.suffix == ".gz" and p.with_suffix("") in paths)
    ]  # unpacked beside it
    if not paths:
        raise InputError(
            f"{place} holds no digits. Give .npz files, or IDX files such as train-images-idx3-ubyte.gz."
        )
    images, labels = zip(*map(_read, paths), strict=True)
    if len({part.shape[1] for part in images}) > 1:
        raise InputError(f"The images in {place} differ in size. Give one data set.")
    return np.vstack(images), np.concatenate(labels)


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        if path.suffix == ".npz":
            with np.load(path, allow_pickle=False) as file:
                images, labels = file["images"], file["labels"]
        else:
            images, labels = (
                _idx(path),
                _idx(path.with_name(_IDX_IMAGES.sub(r"labels\1idx1", path.name))),
            )
        if labels.shape != images.shape[:1]:
            raise ValueError(f"{len(images)} images, but labels of shape {labels.shape}")
    except (OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} can't be read as digits with their labels ({error}). Fetch it again."
        ) from error
    pixels = images.reshape(len(images), -1).astype(np.float32)
    return pixels / np.float32(255 if pixels.max(initial=0) > 1 else 1), labels


def _idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if not content.startswith(_UNSIGNED_BYTES):
        raise ValueError(f"{path.name} isn't an IDX file of bytes")
    shape = np.frombuffer(content, ">u4", content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
