import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sigsift.errors import InputError
from sigsift.higgsml.download import Download, fetch

CONTENT = bytes(range(256)) * 2000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGSIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, CONTENT
        url = f"http://127.0.0.1:{server.server_port}/events.gz"
        server.download = Download("events.gz", url, len(CONTENT), zlib.adler32(CONTENT))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once(server, tmp_path):
    assert fetch(server.download).read_bytes() == CONTENT
    assert fetch(server.download) == tmp_path / "cache" / "events.gz"
    assert server.requests == 1


def test_a_damaged_cache_is_replaced(server):
    fetch(server.download).write_bytes(CONTENT[::-1])
    assert fetch(server.download).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, CONTENT[:1000], "1,000 of 512,000"),
        (200, CONTENT[::-1], "checksum"),
        (404, b"", "404"),
    ],
    ids=["truncated", "altered", "absent"],
)
def test_a_bad_download_leaves_nothing(status, body, message, server, tmp_path):
    server.status, server.body = status, body
    with pytest.raises(InputError, match=message):
        fetch(server.download)
    assert not list((tmp_path / "cache").iterdir())


def test_an_unusable_cache_folder_is_named(server, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="SIGSIFT_CACHE"):
        fetch(server.download)
