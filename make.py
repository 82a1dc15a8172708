"""`python make.py demo` and `python make.py test`, on any system, in a `.venv` of their own."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).absolute().parent
VENV = ROOT / os.environ.get("VENV", ".venv")
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# For each job: the extra that it needs, and what it runs.
JOBS = {
    "demo": ("base", ["deepkit", "demo"]),
    "test": ("test", ["pytest", "-q", "-n", "auto", "--maxprocesses", "4", "-m", "not slow"]),
}


def run(*words: str) -> int:
    return subprocess.call([PYTHON, "-m", *words], cwd=ROOT)


def install(extra: str) -> None:
    """Install deepkit with an extra, unless that was done since pyproject.toml last changed."""
    done = VENV / f".has-{extra}"
    if done.exists() and done.stat().st_mtime >= (ROOT / "pyproject.toml").stat().st_mtime:
        return
    if not PYTHON.exists() or not any(PYTHON.parent.glob("pip*")):  # or it was left half made
        venv.create(VENV, symlinks=os.name != "nt", with_pip=True)
    print(f"Installing into {VENV}. The first time, this takes a few minutes.", flush=True)
    wanted = "." if extra == "base" else f".[{extra}]"
    if run("pip", "install", "-q", "--prefer-binary", "-e", wanted):
        sys.exit("pip failed. If it had to build a package, see 'Installing' in docs/platforms.md.")
    done.touch()


def main() -> None:
    if tuple(sys.version_info) < (3, 11):
        sys.exit(f"deepkit needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=[*JOBS, "install"])
    parser.add_argument(
        "more",
        nargs=argparse.REMAINDER,
        help="passed on to the demo or to pytest; for `install`, the extras",
    )
    given = parser.parse_args()
    if given.job == "install":
        for extra in given.more or ["base"]:
            install(extra)
        return
    extra, command = JOBS[given.job]
    install(extra)
    sys.exit(run(*command, *given.more))


if __name__ == "__main__":
    main()
