"""Where downloads and compiled code are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`SIGSIFT_CACHE`, or the user's usual cache."""
    return Path(os.environ.get("SIGSIFT_CACHE") or platformdirs.user_cache_dir("sigsift"))
