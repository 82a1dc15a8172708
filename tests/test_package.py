"""The package as a whole: its import, its public names and its demo."""

import ast
import graphlib
import importlib
import pkgutil
import re

import deepkit
from deepkit import cli
from tests.helpers import ROOT, run_python


def test_import_loads_no_heavy_library():
    loaded = run_python("import sys, deepkit; print(*sys.modules)").stdout.split()
    heavy = {"h5py", "llvmlite", "matplotlib", "PIL", "pooch", "scipy", "tqdm"}
    assert heavy & set(loaded) == set()


def _imports(node):
    """Yield what a module imports when it runs, in functions too."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom):
            yield from ((f"{child.module}.{each.name}", child.module) for each in child.names)
        elif isinstance(child, ast.Import):
            yield from ((each.name, each.name) for each in child.names)
        elif not (isinstance(child, ast.If) and "TYPE_CHECKING" in ast.unparse(child.test)):
            yield from _imports(child)


def test_no_files_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "deepkit").rglob("*.py")
    }
    needs = {
        name: {a if a in paths else b for a, b in _imports(ast.parse(path.read_text("utf-8")))}
        for name, path in paths.items()
    }
    assert set(graphlib.TopologicalSorter(needs).static_order()) >= paths.keys()


def test_the_reading_path_is_short():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    files = re.findall(r"^\| \d+ \| `(\S+)`", page, re.MULTILINE)
    lines = sum((ROOT / "deepkit" / name).read_text("utf-8").count("\n") for name in files)
    assert 0 < len(files) <= 12 and lines <= 2500


def test_every_public_name_exists_and_is_documented():
    names = [info.name for info in pkgutil.walk_packages(deepkit.__path__, "deepkit.")]
    for module in [deepkit, *(importlib.import_module(n) for n in names if "__main__" not in n)]:
        for name in getattr(module, "__all__", ()):
            assert getattr(module, name).__doc__, f"{module.__name__}.{name}"


def test_demo_learns_the_sample(tmp_path, capsys):
    assert cli.main(["demo", "--picture", str(tmp_path / "demo.png")]) == 0
    assert float(re.search(r"Test accuracy: ([\d.]+)%", capsys.readouterr().out)[1]) >= 95
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_full_demo_without_the_data_says_what_to_do(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("DEEPKIT_DATA", str(tmp_path))
    assert cli.main(["demo", "--full"]) == 1
    assert "Put train-images" in capsys.readouterr().err
