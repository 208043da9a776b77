"""Take the tokens and passwords out of any text that names a URL, before it is shown or saved."""

import re
from typing import Any, TypeVar

T = TypeVar("T")

HIDDEN = "***"
_URL = re.compile(r"""[A-Za-z][A-Za-z0-9+]+://[^\s'"<>]+""")
_USER = re.compile(r"(?<=://)[^/?@]+@")
# A value ends where its message goes on: at a tree's name, or at the punctuation of a sentence.
# The tokens of CERN's EOS have a colon of their own.
_PARAMETER = re.compile(
    r"(?<=[?&])(?P<name>[^=&]*=)?(?P<value>[^&]*?)(?=&|((?<!zteos64):[\w*/;]{1,60})?[.,;:)]*$)"
)
_SECRET_NAME = re.compile(r"(?i)token|auth|sig|key|cred|pass|secret|jwt|bearer|ticket|code")
_LONGEST_PLAIN = 15  # characters; a longer value is taken for a token, unless it names a file
_FILE_NAME = re.compile(r"(?i)\.(root|parquet|csv|txt|gz|h5|hdf5|lhe)$")


def without_secrets(value: T) -> T:
    """Return a text, or nested lists and dictionaries of them, with each URL's secrets as `HIDDEN`."""
    cleaned: Any = value
    if isinstance(value, str):
        cleaned = _URL.sub(_cleaned_url, value)
    elif isinstance(value, list):
        cleaned = [without_secrets(item) for item in value]
    elif isinstance(value, dict):
        cleaned = {without_secrets(key): without_secrets(item) for key, item in value.items()}
    return cleaned


def _cleaned_url(url: re.Match[str]) -> str:
    return _PARAMETER.sub(_cleaned_parameter, _USER.sub(f"{HIDDEN}@", url[0]))


def _cleaned_parameter(parameter: re.Match[str]) -> str:
    name, value = parameter["name"] or "", parameter["value"]
    is_long = len(value) > _LONGEST_PLAIN and not _FILE_NAME.search(value)
    return name + HIDDEN if is_long or _SECRET_NAME.search(name) else parameter[0]
