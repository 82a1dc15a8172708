"""The course, the gallery and the manual's code, run as a reader would. `make check` has these."""

import re

import pytest

import deepkit
from tests.pretrained.fetching import fetch


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deepkit.utils.clear_session()


@pytest.fixture(autouse=True)
def _published_models(request):
    """The tests run with DEEPKIT_OFFLINE, so what a page or a script loads is fetched before."""
    given = getattr(request.node, "callspec", None)
    for path in (given.params[key] for key in ("page", "script") if given and key in given.params):
        for name in re.findall(r'hub\.load\("(.+?)"', path.read_text("utf-8")):
            fetch(name)
