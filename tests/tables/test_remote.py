"""Files at a URL, from a server on 127.0.0.1."""

import os
import pickle
import re
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import ntuples
import numpy as np
import pandas as pd
import pytest
import toy_analysis
from events_in_files import describe, toy, train, warned, write, write_trees

import sigsift
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.reading.input_files import InputFiles
from sigsift.reading.opening import open_source
from sigsift.tables import identity
from sigsift.tables.writers import write_table

FORMATS = pytest.mark.parametrize(
    "name", ["a.root", "rntuple.root", "a.parquet", "a.csv.gz", "a.csv"]
)


class Handler(BaseHTTPRequestHandler):
    """Serves the working folder. The server's `budget` is the bytes it sends before it breaks."""

    def do_HEAD(self):
        path, server = Path(unquote(urlsplit(self.path).path[1:])), self.server
        if server.failures and self.command == "GET":
            server.failures -= 1
            self.send_error(503)
            return b""
        if path.is_dir():
            content = "".join(f'<a href="{p.name}">x</a>' for p in path.iterdir()).encode()
        elif path.is_file() and "secret" not in path.name:
            content = path.read_bytes()
        else:
            self.send_error(403 if path.exists() else 404)
            return b""
        part = server.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        content = content[int(part[1]) : int(part[2]) + 1] if part else content
        self.send_response(206 if part else 200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Content-Type", "text/html" if path.is_dir() else "application/data")
        if server.versions:
            self.send_header("ETag", str(path.stat().st_mtime_ns))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        allowed = max(self.server.budget - self.server.sent, 0)
        self.server.sent += len(content)
        with suppress(OSError):
            self.wfile.write(content[:allowed])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(here):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.url, own.sent, own.budget = f"http://127.0.0.1:{own.server_port}", 0, sys.maxsize
        own.ranges = own.versions = True
        own.failures = 0
        thread = threading.Thread(target=own.serve_forever, args=[0.01])
        thread.start()
        yield own
        own.shutdown()
        thread.join()


def write_file(name, columns):
    if name.endswith(".root"):
        ntuples.write(name, columns, "RNTuple" if "rntuple" in name else "TTree", step=20_000)
    else:
        write_table(Path(name), [columns])


def inputs_of(spec):
    return open_source(spec, Analysis()).inputs


@FORMATS
@pytest.mark.parametrize("ranges", [True, False])
def test_a_url_gives_the_files_events(name, ranges, server):
    server.ranges = ranges
    write_file(name, columns := toy(3000, 0))
    inputs = inputs_of(url := f"{server.url}/{name}?token=x")
    for table in (inputs[0].table, pickle.loads(pickle.dumps(inputs[0].table))):
        np.testing.assert_array_equal(table.read({"b": "number"})["b"], columns["b"])
    assert InputFiles.of(inputs).checksums == {url[:-1] + "***": identity.identify(Path(name))}


@FORMATS
@pytest.mark.parametrize("share", [0, 0.3, 0.6, 0.99])
def test_a_dropped_connection_is_neither_damage_nor_the_files_end(name, share, server):
    write_file(name, toy(30_000, 0))
    sigsift.read(url := f"{server.url}/{name}", features="b")
    server.budget, server.sent = int(share * server.sent), 0
    with pytest.raises(ConnectionError, match=f"Couldn't fetch {url} .*connection"):
        sigsift.read(url, features="b")


@pytest.mark.parametrize("name", ["a.root", "a.parquet"])
def test_a_large_file_is_not_fetched_whole(name, server, rng):
    columns = {f"x{number}": rng.random(60_000) for number in range(40)}
    write_file(name, columns)
    inputs = inputs_of(url := f"{server.url}/{name}")
    assert InputFiles.of(inputs).checksums[url] == identity.identify(Path(name))
    np.testing.assert_array_equal(inputs[0].table.read({"x7": "number"})["x7"], columns["x7"])
    assert server.sent < Path(name).stat().st_size / 8


def test_training_fetches_little_of_wide_files(server, rng):
    for name, shift in (("sig", 1), ("bkg", 0)):
        spare = {f"x{number}": rng.random(20_000) for number in range(200)}
        write_file(f"{name}.root", toy(20_000, shift) | spare)
    train(
        data=describe(
            'id = "event"', f'files = "{server.url}/sig.root"', f'files = "{server.url}/bkg.root"'
        )
    )
    assert server.sent < 2 * Path("sig.root").stat().st_size / 10


def test_each_failure_has_its_own_message(server, monkeypatch):
    write(secret=toy(3, 0), cut=toy(300, 0))
    os.truncate("cut.root", 3000)
    monkeypatch.setitem(sys.modules, "fsspec_xrootd", None)
    for url, message in (
        (f"{server.url}/gone.root", "There is no file"),
        (f"{server.url}/gone*.root", "There is no file"),
        (f"{server.url}/secret.root", "denies access"),
        (f"{server.url}/cut.root", "is truncated"),
        (f"{server.url}/a.toml", "must be local"),
        ("root://127.0.0.1:1//a.root", r"pip install '\.\[xrootd\]'"),
        ("nonsense://127.0.0.1/a.root", "Protocol not known"),
    ):
        with pytest.raises(InputError, match=message):
            inputs_of(url)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="Couldn't fetch"):
            inputs_of(f"http://127.0.0.1:{closed.getsockname()[1]}/a.root")


@pytest.mark.parametrize("versions", [True, False])
def test_a_change_on_the_server_is_caught(versions, server):
    server.versions = versions
    Path("a.csv").write_text("x\n1.5\n")
    files = InputFiles.of(inputs_of(f"{server.url}/a.csv"))
    files.check_unchanged()
    Path("a.csv").write_text("x\n2.5\n")
    with pytest.raises(InputError, match="An input changed"):
        files.check_unchanged()


def test_a_whole_analysis(server):
    for name, shift in (("sig", 1), ("bkg 1", 0), ("bkg2", 0), ("data", 0)):
        number = 7 if name == "data" else len(name)
        columns = toy(100, shift, seed=number, first=100 * number)
        write_trees(f"mc/{name}.root", Events=columns, Runs={"sumw": np.array([100.0])})
        write_trees(f"extra/{name}.root", Friends={"c": columns["b"]})

    def analysis(place, name):
        return describe(
            f'id = "event"\nluminosity = 1\nfeatures = ["a", "c"]\nfriends = "{place}/extra/{{stem}}.root"',
            f'files = "{place}/mc/sig.root:Events"',
            f'files = "{place}/mc/bkg*.root"\ncross_section = 5\nsum_of_weights = "Runs:sumw"',
            f'[samples.data]\nrole = "data"\nfiles = "{place}/mc/data.root"',
            name,
        )

    local = train("local", analysis(".", "local.toml"))
    run = train("run", analysis(server.url, "extra/remote.toml"))
    pd.testing.assert_frame_equal(run.scores, local.scores)
    assert list(run.manifest["inputs"].values()) == list(local.manifest["inputs"].values())
    expected = local.predict("mc/bkg2.root", weights=True)
    for data in ("mc/bkg2.root", f"{server.url}/mc/bkg2.root"):
        pd.testing.assert_frame_equal(run.predict(data, weights=True), expected)
    run.write_predictions("extra/remote.toml", "{folder}_{stem}.csv")
    assert len(pd.read_csv("mc_bkg 1.csv")) == 100
    with pytest.raises(InputError, match="is an input"):
        run.write_predictions("mc/sig.root", "mc/data.root")
    assert train("run", "extra/remote.toml", resume=True).cut == run.cut
    assert not warned(toy_analysis.assess(run, "tighter", select="c > 0"), "aren't as the run")

    top = 'id = "event"\nfeatures = ["a", "c"]\nfriends = "extra/{stem}.root"'
    describe(top, 'files = "mc/sig.root"', 'files = "mc/data.root"')
    with pytest.raises(InputError, match="holds collision data"):
        toy_analysis.assess(run, "opened", "analysis.toml")
    server.budget = 0
    assert toy_analysis.assess(run, "offline", cut=0.5).cut == 0.5


@pytest.mark.parametrize("query", ["", "?token=x"])
def test_varied_trees_and_files(query, server):
    top = toy(300, 0)
    write(sig=toy(300, 1))
    write_trees("top.root", T=top, JES=top | {"a": top["a"] + 1}, Runs={"sumw": np.array([300.0])})
    write_trees("other.root", T=toy(200, 0, 1, 900), Runs={"sumw": np.array([210.0])})

    def analysis(place, query):
        return describe(
            'id = "event"\nluminosity = 1',
            background=f'files = "{place}/top.root{query}:T"\ncross_section = 50\nsum_of_weights = "Runs:sumw"',
            more='[systematics.x]\nsamples = "b"\nup = { tree = "JES" }\n'
            f'down = {{ files = "{place}/other.root{query}", tree = "T" }}',
        )

    local, run = train("local", analysis(".", "")), train("run", analysis(server.url, query))
    assert run.metrics.systematics == local.metrics.systematics
    assert run.metrics.warnings == local.metrics.warnings
    assert list(run.manifest["inputs"].values()) == list(local.manifest["inputs"].values())
    write_trees("other.root", T=toy(200, 0, 2, 900), Runs={"sumw": np.array([210.0])})
    changed = toy_analysis.assess(run, "changed", cut=0.5)
    if query:  # A run keeps no token, so only its own tables are within reach.
        assert changed.metrics.samples["b"]["yield"] == run.metrics.samples["b"]["yield"]
    else:
        assert warned(changed, f"{server.url}/other.root")


def test_a_passing_failure_is_retried_and_a_lasting_one_is_named(server):
    write_file("a.root", columns := toy(3000, 0))
    server.failures = 2
    events = sigsift.read(url := f"{server.url}/a.root", features="b")
    np.testing.assert_allclose(events.b, columns["b"], rtol=1e-6)
    server.failures = sys.maxsize
    with pytest.raises(ConnectionError, match="503") as raised:
        sigsift.read(url, features="b")
    assert len(str(raised.value)) < 300


def test_a_proxy_is_heeded(server, monkeypatch):
    write_file("a.root", toy(300, 0))
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url)
    with socket.socket() as closed:  # so that only the proxy can serve the file
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/a.root"
        assert len(sigsift.read(url, features="b")) == 300


def test_a_token_reaches_no_file_and_no_log(server, caplog):
    write(sig=toy(300, 1), bkg=toy(300, 0))
    token = "0f1e2d3c4b5a"
    describe(background=f'files = "{server.url}/bkg.root?authz={token}:Events"')
    with caplog.at_level("INFO", "sigsift"):
        run = train(drawn=True)
        toy_analysis.assess(run, "again", "analysis.toml", cut=0.5)
    assert "bkg.root?authz=***" in caplog.text and token not in caplog.text
    written = [path for name in ("run", "again") for path in Path(name).rglob("*")]
    assert not [path for path in written if path.is_file() and token.encode() in path.read_bytes()]
    with pytest.raises(InputError, match="There is no file") as raised:
        sigsift.read(f"{server.url}/gone.root?authz={token}")
    assert token not in str(raised.value)
