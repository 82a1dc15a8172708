"""The `deepkit` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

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
