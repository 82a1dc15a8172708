"""The `deepkit` command."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import deepkit
from deepkit import demo, doctor
from deepkit.compat import script
from deepkit.saving import info


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def _check(paths: list[Path]) -> None:
    from deepkit.compat import check  # only this command needs it

    check.run(paths)


def _print_any_name() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")


def _course(given: argparse.Namespace) -> None:
    from deepkit.course import notebooks

    _print_any_name()
    notebooks.write(given.folder, given.solutions, given.lessons)


def _mark(given: argparse.Namespace) -> None:
    from deepkit.course.marking import table

    _print_any_name()
    table.mark(given.folder, given.output, given.lessons, given.seconds)


def _add_course(commands: Any) -> None:
    lessons: dict[str, Any] = {
        "type": lambda text: text.replace(",", " ").split() or [text],
        "metavar": "LIST",
        "help": "only these, as in 1,2,build_3; `build` is that whole series",
    }
    command = commands.add_parser("course", help="write the course as notebooks")
    command.add_argument("folder", type=Path, help="notebooks that are there stay as they are")
    command.add_argument("--solutions", action="store_true", help="write the teacher's copy")
    command.add_argument("--lessons", **lessons)
    command.set_defaults(run=_course)

    command = commands.add_parser(
        "mark",
        help="run students' answers, and write a CSV of marks",
        description="Mark the course's exercises. This RUNS THE STUDENTS' CODE, with your access "
        "to files and the network. Use a spare account or a container for work you don't trust.",
    )
    command.add_argument("folder", type=Path, help="a student's, or one with a folder for each")
    command.add_argument("--output", type=Path, help="marks.csv by default, or marks-2.csv, ...")
    command.add_argument("--lessons", **lessons)
    command.add_argument(
        "--seconds", type=_positive, default=20, help="the time limit for one answer (20)"
    )
    command.set_defaults(run=_mark)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="deepkit")
    parser.add_argument("--version", action="version", version=f"deepkit {deepkit.__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")

    command = commands.add_parser("demo", help="train a small convolutional network on MNIST")
    command.add_argument("--full", action="store_true", help="use all of MNIST, not the sample")
    command.add_argument("--epochs", type=_positive, help="5 by default, or 15 with --full")
    command.add_argument(
        "--picture", type=Path, default=Path("deepkit-demo.png"), help="where to draw"
    )
    command.set_defaults(run=lambda given: demo.run(given.full, given.epochs, given.picture))

    _add_course(commands)

    command = commands.add_parser("doctor", help="show versions, processor, cache and GPUs")
    command.set_defaults(run=lambda given: doctor.run())

    command = commands.add_parser("run", help="run a Keras script or notebook, unedited")
    command.add_argument("--output", type=Path, help="save the notebook here, with its outputs")
    command.add_argument("script", type=Path)
    command.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    command.set_defaults(run=lambda given: script.run(given.script, given.arguments, given.output))

    command = commands.add_parser("check", help="list what in scripts and notebooks won't work")
    command.add_argument("paths", type=Path, nargs="+", metavar="path", help="a file or a folder")
    command.set_defaults(run=lambda given: _check(given.paths))

    command = commands.add_parser("info", help="show what a saved model or a weights file holds")
    command.add_argument("file", type=Path, help="a .keras, .h5 or .weights.h5 file")
    command.set_defaults(run=lambda given: info.run(given.file))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    given = _parser().parse_args(arguments)
    try:
        given.run(given)
    except (OSError, ValueError) as error:
        print(f"deepkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
