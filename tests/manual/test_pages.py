"""The Python blocks and the links of the README and the manual, and the site made of them."""

import importlib
import re
import subprocess
import sys
import types

import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md"]
PAGES += sorted(
    p for name in ("docs", "examples", "layers", "datasets") for p in ROOT.glob(f"{name}/*.md")
)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def code_of(page):
    """Return the page with all but its Python blanked out, so that errors name the right line."""
    parts = re.split(r"(?ms)^(```python\n)(.*?)^(?=```)", page.read_text("utf-8"))
    return "".join(p if n % 3 == 2 else "\n" * p.count("\n") for n, p in enumerate(parts))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page).strip()], ids=name_of)
def test_the_blocks_run_in_order_and_print_what_they_say(page, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    exec(compile(code_of(page), page, "exec"), vars(module))
    printed = iter(capsys.readouterr().out.splitlines())
    for promised in re.findall(r"  # prints (.*)", code_of(page)):
        assert promised in printed


def test_the_script_for_tensorflow_prints_what_its_page_says(tmp_path):
    page = (ROOT / "docs" / "scripts.md").read_text("utf-8")
    (tmp_path / "lab.py").write_text(re.search(r"(?s)```py\n(.*?)```", page)[1])
    printed = subprocess.check_output([sys.executable, "-m", "deepkit", "run", "lab.py"], text=True)
    assert f"it prints {printed.strip()}." in page


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Build the site as `make docs` does. A broken link or a page of no section fails here."""
    folder = tmp_path_factory.mktemp("site")
    sphinx = [sys.executable, "-m", "sphinx", "-q", "-W", "-c", "docs/site", ".", folder]
    subprocess.run(sphinx, cwd=ROOT, check=True)
    return folder


def test_the_site_describes_every_public_name_and_needs_no_network(site):
    waiting = ["deepkit"]
    for prefix in waiting:
        module = importlib.import_module(prefix)
        page = (site / "docs" / "api" / f"{prefix}.html").read_text("utf-8")
        described = set(re.findall(r'<dt [^>]*id="(.+?)"', page))
        for name in module.__all__:
            if not isinstance(member := getattr(module, name), types.ModuleType):
                assert f"{prefix}.{name}" in described
            elif member.__name__ == f"{prefix}.{name}":
                waiting.append(member.__name__)
        assert " at 0x" not in page
    assert {"deepkit.layers", "deepkit.ops.linalg", "deepkit.datasets.mnist"} < set(waiting)

    layers = (site / "docs" / "api" / "deepkit.layers.html").read_text("utf-8")
    assert "kernel_initializer" in re.search(r'(?s)id="deepkit.layers.Dense">.*?</dt>', layers)[0]
    assert '"fit"' in (site / "searchindex.js").read_text("utf-8")
    for page in site.rglob("*.html"):
        assert not re.search(r'(src|<link [^>]*href)="(https?:)?//', page.read_text("utf-8")), page
