"""Try the built wheel on other systems and versions: `python -m tests.portability [TARGET ...]`."""

import argparse
import contextlib
import hashlib
import inspect
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.portability import checks
from tests.portability.targets import TARGETS, Job, declared
from tests.portability.tools import STORE, Failure, build_wheel


def _home(name):
    """Return a target's folder, emptied if what belongs in it has changed."""
    recipe = inspect.getsource(TARGETS[name]) + str(declared()["dependencies"])
    home = STORE / name / hashlib.sha256(recipe.encode()).hexdigest()[:8]
    if not home.exists():
        shutil.rmtree(home.parent, ignore_errors=True)
        home.mkdir(parents=True)
    return home


def _passes(name, wheel, folder):
    print(f"{name}: {TARGETS[name].__doc__}", flush=True)
    start, work = time.monotonic(), folder / name
    work.mkdir()
    shutil.copy(checks.__file__, work)
    with contextlib.chdir(work):
        checks.save_for_others()
    try:
        TARGETS[name](Job(wheel, _home(name), work))
    except Failure as failure:
        print(f"{name} FAILED. {failure}\n", flush=True)
        return False
    print(f"{name} passed in {time.monotonic() - start:.0f} s\n", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.portability",
        description="\n".join(f"{name:<8} {each.__doc__}" for name, each in TARGETS.items()),
        epilog=f"What is installed stays in {STORE}, which may be deleted.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="all, if none is named")
    names = list(dict.fromkeys(parser.parse_args().targets or TARGETS))
    if unknown := [name for name in names if name not in TARGETS]:
        parser.error(f"there is no target {unknown[0]!r}. Choose from {', '.join(TARGETS)}.")
    with tempfile.TemporaryDirectory() as folder:
        try:
            wheel = build_wheel(Path(folder, "wheel"))
        except Failure as failure:
            return f"The wheel can't be built. {failure}"
        if failed := [name for name in names if not _passes(name, wheel, Path(folder))]:
            return f"Failed: {', '.join(failed)}"
    print(f"Passed: {', '.join(names)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
