"""Reads from servers that the tests start on this machine."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme

from hh_analysis.processors import jobs
from hh_analysis.processors.readers import opening
from hh_analysis.processors.states.bbll.defaults import Cuts
from hh_analysis.simulation.generators import Generators
from hh_analysis.workflow.errors import WorkflowError
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.inputs.config import load_config
from hh_analysis.workflow.pipeline import Analysis
from tests import event_loop
from tests.event_files import write_fileset
from tests.workflow.command import run_command


def counts(folder, url, **settings):
    fileset = write_fileset(folder / "fileset.json", tt=([url], {"xsec_fb": 1}))
    analysis = Analysis(
        load_config(input=settings), fileset=fileset, output=folder, executor=Executor("iterative")
    )
    return [row.events for row in analysis.select().cutflow["tt"]]


class RangeHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.server.content
        if not self.server.has_ranges:
            del self.headers["Range"]
        if self.server.stalls(self):
            self.server.over.wait()
            return
        first, last = re.match(
            r"bytes=(\d+)-(\d+)", self.headers["Range"] or "bytes=0-99999999"
        ).groups()
        body = content[int(first) : int(last) + 1]
        self.send_response(503 if self.server.down else 206 if self.headers["Range"] else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def web(samples):
    with ThreadingHTTPServer(("127.0.0.1", 0), RangeHandler) as server:
        server.content, server.down = (samples[0] / "b0.root").read_bytes(), False
        server.has_ranges, server.stalls, server.over = True, lambda _: False, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/events.root"
        server.start = threading.Thread(target=server.serve_forever).start
        yield server
        server.over.set()
        server.shutdown()


def test_a_changed_remote_file_is_read_again(tmp_path, samples, web):
    web.start()
    for name in ("b0", "b1"):
        web.content = (samples[0] / f"{name}.root").read_bytes()
        assert counts(tmp_path, web.url) == event_loop.cutflow(samples[1][name], Cuts())[0]


def test_retries_ride_out_an_outage_but_are_bounded(tmp_path, web, monkeypatch):
    web.start()
    web.down, pauses = True, []
    monkeypatch.setattr(jobs, "sleep", pauses.append)
    with pytest.raises(WorkflowError, match=re.escape(web.url)):
        counts(tmp_path, web.url)
    assert len(pauses) == 2
    monkeypatch.setattr(jobs, "sleep", lambda _: setattr(web, "down", False))
    assert counts(tmp_path, web.url)[0] == 500


def test_a_server_without_ranges_is_described_as_that(tmp_path, web):
    web.has_ranges = False
    web.start()
    with pytest.raises(WorkflowError, match="does not support HTTP range requests"):
        counts(tmp_path, web.url)


def asks_for_events(request):
    """They lie between the file's header and the description of its tree."""
    first, last = map(int, re.findall(r"\d+", request.headers["Range"] or "0-0"))
    return first < len(request.server.content) / 2 < last


@pytest.mark.parametrize(
    "stalls",
    [lambda request: True, lambda request: not request.headers["Range"], asks_for_events],
    ids=["at once", "on the size", "on the events"],
)
def test_a_server_that_stalls_is_described_as_that(tmp_path, web, monkeypatch, stalls):
    monkeypatch.setattr(opening, "_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(jobs, "RETRY_PAUSES", ())
    web.stalls = stalls
    web.start()
    with pytest.raises(WorkflowError, match="its server stalled"):
        counts(tmp_path, web.url)


@pytest.mark.slow
def test_https(tmp_path, web, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    web.socket = context.wrap_socket(web.socket, server_side=True)
    web.start()
    fileset = write_fileset(
        tmp_path / "f.json", tt=([web.url.replace("http", "https")], {"xsec_fb": 7})
    )
    run = run_command("select", "--fileset", fileset, "--executor", "iterative", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert '"events": 500' in (tmp_path / "results/cutflow.json").read_text()


@pytest.fixture
def xrootd(samples):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # The server refuses to run as root, and another user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "store").mkdir()
        shutil.copy(samples[0] / "b0.root", Path(folder, "store"))
        Path(folder, "config").write_text(
            f"all.export /store r/o\noss.localroot {folder}\nall.adminpath {folder}\n"
            f"all.pidpath {folder}\nxrd.network nodnr\nxrd.allow host 127.0.0.1\n"
        )
        command = [Generators().tools / "bin/xrootd", "-p", str(port), "-I", "v4", "-c", "config"]
        command += ["-R", "nobody"] if os.geteuid() == 0 else []
        with subprocess.Popen(command, cwd=folder) as server:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            assert server.poll() is None
            yield f"root://127.0.0.1:{port}/"
            server.kill()


@pytest.mark.generators
def test_xrootd_directly_and_through_a_cache_prefix(tmp_path, samples, xrootd):
    expected, _ = event_loop.cutflow(samples[1]["b0"], Cuts())
    assert counts(tmp_path, f"{xrootd}/store/b0.root") == expected
    assert counts(tmp_path, "/store/b0.root", xcache=xrootd) == expected
