"""Which failures of a download are tried again, against a server on loopback."""

import http.server
import threading
import types
from pathlib import Path

import pytest

from deepkit.datasets import sources
from deepkit.utils import get_file


@pytest.fixture
def server(monkeypatch, data_folder):
    """Gives its `answers` in turn, and after those the file. `pauses` are the client's."""
    state = types.SimpleNamespace(answers=[], requests=0, pauses=[], retry_after=None)

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_GET(self):
            state.requests += 1
            answer = state.answers.pop(0) if state.answers else 200
            if answer == "hang up":
                return
            self.send_response(200 if answer == "cut off" else answer)
            self.send_header("Content-Length", "5000" if answer == "cut off" else "5")
            if state.retry_after:
                self.send_header("Retry-After", state.retry_after)
            self.end_headers()
            self.wfile.write(b"whole" if answer == 200 else b"wrong" * 500)

    monkeypatch.setenv("DEEPKIT_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sources, "time", types.SimpleNamespace(sleep=state.pauses.append))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{running.server_port}/a.bin"
        yield state
        running.shutdown()


@pytest.mark.parametrize("failure", [500, 502, 503, 504, 408, 429, "hang up", "cut off"])
def test_a_passing_failure_is_tried_again(server, failure):
    server.answers = [failure] * 3
    assert Path(get_file(origin=server.url)).read_bytes() == b"whole"
    assert server.pauses == [0.5, 1, 2]


@pytest.mark.parametrize(("status", "requests"), [(404, 1), (403, 1), (410, 1), (503, 4)])
def test_a_lasting_failure_is_reported(server, data_folder, status, requests):
    server.answers = [status] * 9
    with pytest.raises(OSError, match=f"could not be downloaded .{status}"):
        get_file(origin=server.url)
    assert server.requests == requests
    assert not list(data_folder.iterdir())


@pytest.mark.parametrize(("asked", "pause"), [("7", 7), ("9000", 60), ("soon", 0.5)])
def test_the_server_may_ask_for_a_pause(server, asked, pause):
    server.answers, server.retry_after = [429], asked
    get_file(origin=server.url)
    assert server.pauses == [pause]


def test_every_address_that_failed_is_named(server, data_folder):
    server.answers = [404, 200]
    with pytest.raises(
        OSError, match=r"a\.bin2 has the wrong checksum.*a\.bin1 could not.*By hand"
    ):
        urls = [server.url + "1", server.url + "2"]
        sources.download_from_any(urls, "0" * 64, data_folder / "a", "By hand.")
