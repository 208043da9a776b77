"""What fsspec needs to know of HTTP and XRootD. The user's own settings of fsspec go first."""

from functools import cache
from typing import Any

from sigsift.errors import require

_SILENCE_SECONDS = 120
_ATTEMPTS, _FIRST_PAUSE_SECONDS = 4, 0.25  # each pause is twice as long as the one before
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


def options_for(protocol: str) -> dict[str, Any]:
    """Return the options for a protocol's file system, and make that protocol known to fsspec."""
    import fsspec.config

    if protocol in ("http", "https"):
        return {"get_client": _retrying_session}
    if protocol not in ("root", "roots"):
        return {}
    _register_xrootd_over_tls(require("fsspec_xrootd", "xrootd").XRootDFileSystem)
    return {"timeout": fsspec.config.conf.get(protocol, {}).get("timeout", _SILENCE_SECONDS)}


async def _retrying_session(**settings: Any) -> Any:
    """Return a session that heeds `http_proxy`, and that repeats a request after a passing failure.

    By default, aiohttp would end any transfer after five minutes, however well it goes.
    """
    import aiohttp
    from aiohttp_retry import ExponentialRetry, RetryClient

    timeout = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
    settings.setdefault("timeout", timeout)
    settings.setdefault("trust_env", True)
    retries = ExponentialRetry(
        _ATTEMPTS,
        _FIRST_PAUSE_SECONDS / 2,
        statuses=_PASSING_STATUSES,
        exceptions={aiohttp.ServerDisconnectedError, aiohttp.ClientConnectionResetError},
        retry_all_server_errors=False,
    )
    return RetryClient(aiohttp.ClientSession(**settings), retry_options=retries)


@cache
def _register_xrootd_over_tls(plain: type) -> None:
    """fsspec-xrootd knows only `root://`, and opens its connection by that name."""
    import fsspec
    from XRootD import client

    class OverTls(plain):
        protocol = "roots"

        def __init__(self, hostid: str, **options: Any) -> None:
            super().__init__(hostid, **options)
            self._myclient = client.FileSystem(f"roots://{hostid}")

    if "roots" not in fsspec.available_protocols():
        fsspec.register_implementation("roots", OverTls, clobber=True)
