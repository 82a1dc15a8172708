"""`deepkit check`: what in scripts and notebooks won't work on deepkit, without running them."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from deepkit.compat.check import sources, statements
from deepkit.compat.check.course import Finding, Place
from deepkit.compat.imports import install

_SUFFIXES = (".py", ".ipynb")


def run(paths: Sequence[Path]) -> None:
    """List what won't work. If there is any, or a file can't be read, leave with status 1."""
    files = {file: root for path in paths for file, root in _files(path)}
    install()
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))  # each `elif` nests the tree
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    doubtful: dict[str, str] = {}
    stopped = unread = 0
    for file, root in files.items():
        try:
            found = _findings(file, root)
        except (OSError, ValueError) as error:
            print(f"deepkit: {error}", file=sys.stderr)
            unread += 1
            continue
        stopped += any(not each.doubt for each in found)
        for each in found:
            if each.doubt:
                doubtful.setdefault(_name(each.place) + each.message, _described(each))
            else:
                print(_described(each))
    if doubtful:
        print("\nThese may not work:" if stopped else "These may not work:")
        print(*doubtful.values(), sep="\n")
    summary = f"Checked {len(files) - unread} file{'s' * (len(files) - unread != 1)}: "
    summary += f"{stopped} will stop" if stopped else "found nothing that is sure to stop"
    print(
        "\n" * bool(stopped or doubtful)
        + summary
        + f". {unread} can't be read" * bool(unread)
        + "."
    )
    if stopped or unread:
        raise SystemExit(1)


def _files(path: Path) -> list[tuple[Path, Path]]:
    """Return the files to check, each with the highest folder in which its imports may lie."""
    if path.is_file():
        return [(path, Path.cwd())]
    if not path.is_dir():
        raise FileNotFoundError(f"There is no script, notebook or folder {path.absolute()}.")
    if not (files := [(each, path) for each in _below(path)]):
        raise ValueError(f"There are no .py or .ipynb files in {path.absolute()}.")
    return files


def _below(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(top, onerror=refuse):
        folders[:] = sorted(name for name in folders if _is_users(Path(folder, name)))
        for path in (Path(folder, name) for name in sorted(names)):
            if (
                path.suffix.lower() in _SUFFIXES
                and not path.name.startswith(".")
                and path.is_file()
            ):
                yield path


def _is_users(folder: Path) -> bool:
    is_environment = any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    is_made = folder.name.startswith(".") or folder.name in ("site-packages", "node_modules")
    return not (is_environment or is_made)


def _findings(file: Path, root: Path) -> list[Finding]:
    try:
        with warnings.catch_warnings(action="ignore"):
            found = statements.findings(sources.read(file), root)
    except RecursionError:
        raise ValueError(f"{file} is nested too deeply to be checked.") from None
    return sorted(found, key=lambda each: (each.origin.source.cell or 0, each.origin.line))


def _name(place: Place) -> str:
    path, cell = place.source.path, place.source.cell
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{path}, cell {cell}, line {place.line}" if cell else f"{path}, line {place.line}"


def _described(finding: Finding) -> str:
    (source, line), origin = finding.place, finding.origin
    heading = f"{_name(finding.place)}: {finding.message}"
    lines = [heading + f" ({finding.doubt})" * bool(finding.doubt)]
    lines.append(source.lines.get(line, "").strip()[:120])
    is_outside = not origin.line <= line <= source.ends.get(origin.line, line)
    if source is not origin.source or (is_outside and not finding.doubt.endswith("is called")):
        lines.append(f"reached from {_name(origin)}")
    return "\n    ".join(filter(None, lines))
