import functools
import http.server
import threading

import pytest

from deepkit.datasets import sources
from tests.datasets import archives


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    """An empty `DEEPKIT_DATA`, with the copies that this machine may have out of sight."""
    monkeypatch.setenv("DEEPKIT_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(sources, "_DEBIAN", tmp_path / "debian")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))
    return tmp_path / "data"


@pytest.fixture
def served(tmp_path, monkeypatch, data_folder):
    """A folder that a server on loopback offers in place of Keras' server."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def copyfile(self, source, destination):
            """Send only the start of a file whose name says so."""
            destination.write(source.read(5 if "cut-off" in self.path else -1))

    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(sources, "KERAS_SERVER", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(sources, "_FIRST_PAUSE", 0)
        monkeypatch.setenv("DEEPKIT_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


@pytest.fixture
def publish(served, monkeypatch):
    """Offers a stand-in for the archives of the data set that it is given, on that server."""
    return lambda name: archives.publish(name, served, sources.KERAS_SERVER, monkeypatch)
