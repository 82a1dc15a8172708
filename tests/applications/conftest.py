import functools
import http.server
import threading

import pytest

import deepkit
from deepkit.applications import published
from deepkit.datasets import sources


@pytest.fixture(autouse=True)
def _own_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPKIT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    yield
    deepkit.config.set_image_data_format("channels_last")


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """A function that offers some bytes as a published file, from a server on loopback."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    def offer(file, content):
        path = tmp_path / "served" / file.place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    handler = functools.partial(Quiet, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(published, "SERVER", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(sources, "_FIRST_PAUSE", 0)
        monkeypatch.setenv("DEEPKIT_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield offer
        server.shutdown()
