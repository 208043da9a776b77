"""Download, verify and cache the HiggsML open data."""

import http.client
import urllib.request
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from sigsift.errors import InputError
from sigsift.storage.atomic import replacing
from sigsift.storage.cache import cache_folder
from sigsift.tasks import progress

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Download:
    """A file's address, and the size and Adler-32 that its publisher states."""

    name: str
    url: str
    size: int
    adler32: int

    def matches(self, path: Path) -> bool:
        """Tell whether `path` is that very file."""
        whole = path.is_file() and path.stat().st_size == self.size
        return whole and zlib.adler32(path.read_bytes()) == self.adler32


_NAME = "atlas-higgs-challenge-2014-v2.csv.gz"
HIGGSML = Download(
    _NAME, f"https://opendata.cern.ch/record/328/files/{_NAME}", 65_630_848, 0xE4717BBE
)


def fetch_higgsml(url: str | None = None) -> Path:
    """Return the path of the open data. `url` names a mirror, which must serve the same bytes."""
    return fetch(replace(HIGGSML, url=url or HIGGSML.url))


def fetch(download: Download) -> Path:
    """Return the cached file, downloaded first if it is absent or damaged."""
    path = cache_folder() / download.name
    if download.matches(path):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Can't make the folder {path.parent} ({error.strerror}). Set SIGSIFT_CACHE to another."
        ) from error
    with replacing(path) as partial:
        _copy(download, partial)
        if not download.matches(partial):
            size = partial.stat().st_size
            fault = (
                f"has {size:,} of {download.size:,} bytes"
                if size != download.size
                else "fails its checksum"
            )
            raise InputError(
                f"The download from {download.url} {fault}, so it wasn't kept. Try again."
            )
    return path


def _copy(download: Download, target: Path) -> None:
    try:
        with (
            urllib.request.urlopen(download.url, timeout=_TIMEOUT_SECONDS) as response,
            target.open("wb") as file,
            progress.bar("Downloading"),
        ):
            while file.tell() <= download.size and (block := response.read(1 << 18)):
                file.write(block)
                progress.report(file.tell() / download.size)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(
            f"Can't download {download.url} ({error}). Try again, or fetch it another way and "
            f"put it in {target.parent}."
        ) from error
