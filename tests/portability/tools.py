"""Running programs, and fetching what the targets need with each registry's own client."""

import io
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import platformdirs

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
STORE = platformdirs.user_cache_path("deepkit-portability", appauthor=False)
_MOST_SECONDS = 1200


class Failure(Exception):
    """A target can't be set up, or one of its checks doesn't hold."""


def run(*command, cwd=None, shown=False, **variables):
    """Run a program with these environment variables, and return what it printed."""
    words = [str(word) for word in command]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "DEEPKIT"))}
    inherited["UV_PYTHON_DOWNLOADS"] = "never"  # each Python comes from conda-forge
    try:
        process = subprocess.Popen(
            words,
            cwd=cwd,
            env=inherited | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,  # also when shown: Python under Wine can't write to a file
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise Failure(str(error)) from None
    (deadline := threading.Timer(_MOST_SECONDS, process.kill)).start()
    said = sys.stdout if shown else io.StringIO()
    try:
        with process:
            for line in process.stdout:
                print(line, end="", file=said, flush=True)
    finally:
        deadline.cancel()
    text = "" if shown else said.getvalue()
    if process.returncode:
        raise Failure(
            f"`{' '.join(words)}` ended with status {process.returncode}.\n{text}".strip()
        )
    return text


def need(program, advice):
    if not shutil.which(program):
        raise Failure(f"It needs {program}. {advice}")


def need_debian(*packages):
    """Install those of Debian's packages that are missing."""
    need("dpkg-query", f"Use Debian or Ubuntu, for {' and '.join(packages)}.")
    states = run("dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n")
    if missing := [each for each in packages if f"{each} installed" not in states.splitlines()]:
        install = ["apt-get", "install", "--yes", "--no-install-recommends", *missing]
        if os.geteuid() != 0:
            raise Failure(f"Run `sudo {' '.join(install)}` first.")
        run("apt-get", "update")
        run(*install, DEBIAN_FRONTEND="noninteractive")


def conda(folder, platform, *packages):
    """Make sure that the folder holds an environment from conda-forge."""
    if not (made := folder / ".made").exists():
        need("micromamba", "See its manual for how to install it.")
        shutil.rmtree(folder, ignore_errors=True)
        source = ["--override-channels", "--channel", "conda-forge"]
        source += ["--platform", platform] if platform else []
        run("micromamba", "create", "--yes", "--prefix", folder, *source, *packages)
        made.touch()
    return folder


def uv(*arguments, **variables):
    return run(sys.executable, "-m", "uv", *arguments, **variables)


def install(*arguments):
    """Install from wheels alone: a student has no compiler."""
    uv("pip", "install", "--only-binary=:all:", "--reinstall-package=deepkit", *arguments)


def build_wheel(folder):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel
