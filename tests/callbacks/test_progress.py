"""The progress bar and the epoch's line, in terminals of any width."""

import re
import sys

import pytest

import deepkit

VALUES = {"accuracy": 0.5, "loss": 1.0, "val_accuracy": 0.25, "val_loss": 2.0, "精度": 3.0}
FIELDS = [f"{name}: {value:.4f}" for name, value in VALUES.items()]


def shown(columns, capsys, monkeypatch, is_terminal=True, total=469):
    """Return the bar's last drawing, and the lines that stay."""
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    bar = deepkit.utils.Progbar(total, interval=0)
    bar.update(100, VALUES)
    drawn = capsys.readouterr().out.split("\r")[-1]
    bar.update(469, VALUES, finalize=True)
    return drawn, capsys.readouterr().out.split("\r")[-1].splitlines()


@pytest.mark.parametrize("total", [469, None])
@pytest.mark.parametrize("columns", [21, 30, 40, 60, 79, 80, 81, 100, 200])
def test_nothing_wraps_and_no_number_is_cut(columns, total, capsys, monkeypatch):
    drawn, lines = shown(columns, capsys, monkeypatch, total=total)
    for line in (drawn, *lines):
        assert len(line.replace("精度", "wide")) < columns
    assert drawn.startswith("100")
    assert set(drawn.rstrip().split(", ")[1:]) <= set(FIELDS)
    assert columns < 40 or ", loss: 1.0000" in drawn
    assert re.findall(r"\w+: \S+", "\n".join(lines)) == FIELDS


def test_validation_gets_its_own_line_only_in_a_narrow_terminal(capsys, monkeypatch):
    assert shown(80, capsys, monkeypatch)[1][1:] == ["  " + " - ".join(FIELDS[2:])]
    assert len(shown(200, capsys, monkeypatch)[1]) == 1
    assert len(shown(80, capsys, monkeypatch, is_terminal=False)[1]) == 1
