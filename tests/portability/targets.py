"""Each target installs the wheel as its users would, and runs `checks.py` outside the checkout."""

import json
import shutil
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from tests.portability import checks
from tests.portability.tools import HERE, ROOT, Failure, conda, install, need, need_debian, run, uv

PYODIDE = "314.0.8"
_JUPYTERLITE = "jupyterlite-pyodide-kernel[lock]==0.8.8"  # which is made for that Pyodide
# What Colab has, and must still have afterwards.
_COLAB = ["numba==0.61.2", "llvmlite==0.44.0"]
# Pyodide serves these itself, and no package registry has them for it.
_ONLY_FROM_PYODIDE = "google-crc32c h5py matplotlib ml-dtypes pandas pillow scipy"


@dataclass
class Job:
    wheel: Path
    home: Path  # the target's own, and kept for the next run
    work: Path  # holds `checks.py`, and the files that another machine saved

    def check(self, *python, names=checks.USUAL, **variables):
        own = {"DEEPKIT_CACHE": "cache", "DEEPKIT_OFFLINE": 1, "DEEPKIT_DEVICE": "cpu"}
        run(*python, "checks.py", *names, cwd=self.work, shown=True, **own, **variables)

    def python(self, version, *packages):
        return conda(self.home / "python", None, f"python={version}", *packages) / "bin" / "python"


def declared():
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def _requirements(**environment):
    """Return what a plain install needs here, or where the markers have these other values."""
    every = map(Requirement, declared()["dependencies"])
    return [each for each in every if not each.marker or each.marker.evaluate(environment)]


def oldest(job):
    """The oldest Python, and each dependency at the lowest version that is declared."""
    version = declared()["requires-python"].removeprefix(">=")
    pins = [
        f"{each.name}=={bound.version}"
        for each in _requirements(python_version=version)
        for bound in each.specifier
        if bound.operator == ">="
    ]
    install("--python", python := job.python(version), job.wheel, *pins)
    job.check(python)


def colab(job):
    """Python 3.13 with Colab's numba and llvmlite, which pip must leave as they are."""
    python = job.python("3.13", "pip")
    install("--python", python, *_COLAB)
    uv("pip", "uninstall", "--python", python, "deepkit")
    before = set(uv("pip", "freeze", "--quiet", "--python", python).splitlines())
    run(python, "-m", "pip", "install", "--only-binary=:all:", "--no-compile", job.wheel)
    if lost := before - set(uv("pip", "freeze", "--quiet", "--python", python).splitlines()):
        raise Failure(f"Installing deepkit replaced {', '.join(sorted(lost))}.")
    job.check(python, names=["numba_beside_it", *checks.USUAL])


def newest(job):
    """Python 3.15, for which h5py has no wheel, and is built from its source."""
    need("gcc", "Install a C compiler.")
    python = job.python("3.15", "hdf5=1.14")
    uv("pip", "install", "--python", python, "h5py", HDF5_DIR=python.parent.parent, CFLAGS="-O0")
    install("--python", python, job.wheel)
    job.check(python)


def git(job):
    """Python 3.14, and the last commit, installed by pip from the repository's URL."""
    python = job.python("3.14", "pip")
    uv("pip", "uninstall", "--python", python, "deepkit")
    run(python, "-m", "pip", "install", "--prefer-binary", "--no-compile", f"git+{ROOT.as_uri()}")
    job.check(python)


def _install_for(platform, version, folder, *packages):
    other = ["--python-platform", platform, "--python-version", version]
    install("--python", sys.executable, *other, "--target", folder, *packages)


def windows(job):
    """Windows' Python 3.13 under Wine."""
    need_debian("wine", "wine64")
    folder = conda(job.home / "python", "win-64", "python=3.13")
    wanted = job.wheel, "jsonschema<4.18"  # later ones need a DLL of Windows that Wine 8 lacks
    _install_for("x86_64-pc-windows-msvc", "3.13", folder / "Lib" / "site-packages", *wanted)
    wine = {
        "WINEPREFIX": job.home / "wine",
        "WINEDEBUG": "-all",
        "WINEPATH": f"Z:{folder / 'Library' / 'bin'}",
        # Microsoft's C library comes with Python. Wine's lacks complex numbers; its WMI crashes.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;wbemprox,winedbg.exe,mscoree,mshtml=",
    }
    try:
        run("wine", "winecfg", "-v", "win10", **wine)
        job.check("wine", folder / "python.exe", names=["is_windows", *checks.USUAL], **wine)
    finally:
        run("wineserver", "--wait", **wine)


def arm64(job):
    """Linux on ARM64, with Python 3.12, under qemu-user."""
    need_debian("qemu-user", "libc6-arm64-cross", "libstdc++6-arm64-cross")
    folder = conda(job.home / "python", "linux-aarch64", "python=3.12")
    packages = folder / "lib" / "python3.12" / "site-packages"
    _install_for("aarch64-manylinux_2_28", "3.12", packages, job.wheel)
    qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"]
    names = ["is_arm64", "short_demo", "compiled_equals_eager", "machine_code", "files", "course"]
    job.check(*qemu, folder / "bin" / "python", names=names)
    qemu[2] = "max,sve=off,sme=off"  # with those, NumPy's BLAS gives garbage under qemu 7
    job.check(*qemu, folder / "bin" / "python", names=["bfloat16_pairs"])


def _pyodide_in(folder):
    need("npm", "Install Node.js 20 or later.")
    run("npm", "install", "--prefix", folder, "--no-audit", f"pyodide@{PYODIDE}")
    return folder / "node_modules" / "pyodide"


def pyodide(job):
    """Pyodide under Node, with NumPy but without the libraries that only Pyodide's site has."""
    runtime = _pyodide_in(job.home)
    served = json.loads((runtime / "pyodide-lock.json").read_text("utf-8"))["packages"]
    absent = {name: served[name]["version"] for name in _ONLY_FROM_PYODIDE.split()}
    wanted = [
        f"{each.name}{each.specifier}"
        for each in _requirements(sys_platform="emscripten", python_version="3.14")
        if each.name.replace("_", "-") not in absent
    ]
    packages = job.home / "packages"
    _install_for("wasm32-pyemscripten_2026_0", "3.14", packages, "micropip", *wanted)
    shutil.copy(job.wheel, job.work)
    shutil.copy(HERE / "no_pictures.py", job.work)
    names = [
        "is_browser",
        "demo_without_picture",
        "compiled_equals_eager",
        "plain_files",
        "pipelines",
    ]
    node = ["node", HERE / "pyodide.mjs", runtime, packages, job.wheel.name, json.dumps(absent)]
    job.check(*node, names=[*names, "first_lessons", "standing_in"])


def browser(job):
    """The first lesson as a JupyterLite site, in Chromium, with the same libraries missing."""
    if not shutil.which("chromium"):
        need_debian("chromium")
    python = job.python("3.13", "pip")
    install("--python", python, _JUPYTERLITE, "jupyter-server", "playwright", job.wheel)
    run(python, "-m", "deepkit", "course", "course", "--solutions", "--lessons=1", cwd=job.work)
    (notebook,) = (job.work / "course").glob("*.ipynb")
    given = [_pyodide_in(job.home), job.wheel, notebook, *_ONLY_FROM_PYODIDE.split()]
    run(python, HERE / "browser.py", *given, cwd=job.work, shown=True)


def wheels(job):
    """No run: each system that students have gets every dependency as a wheel."""
    systems = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin"]
    systems += ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28"]
    wanted = job.work / "wanted.txt"
    for system in systems:
        for version in ("3.11", "3.12", "3.13", "3.14"):
            has_onnxruntime = (system, version) != ("x86_64-apple-darwin", "3.14")
            wanted.write_text(f"deepkit{'[test]' * has_onnxruntime} @ {job.wheel.as_uri()}")
            other = ["--python-platform", system, "--python-version", version]
            solve = ["pip", "compile", "--only-binary=:all:", *other, wanted]
            found = uv(*solve, MACOSX_DEPLOYMENT_TARGET="14.0").split()
            llvmlite = next((x for x in found if x.startswith("llvmlite==")), "no llvmlite")
            print(f"  {system}, Python {version}: {llvmlite}", flush=True)


TARGETS = {
    x.__name__: x for x in (oldest, colab, newest, git, pyodide, browser, windows, arm64, wheels)
}
