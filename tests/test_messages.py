"""With interactive logging off, what would be printed is logged."""

import io
import logging
import re
import sys

import numpy as np
import pytest

import deepkit
from deepkit import callbacks, config, layers, utils


@pytest.fixture(autouse=True)
def _print_again():
    yield
    config.enable_interactive_logging()


def _talk(folder):
    (folder / "texts" / "a").mkdir(parents=True)
    (folder / "texts" / "a" / "one.txt").write_text("one")
    utils.text_dataset_from_directory(folder / "texts")
    model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1, name="top")], name="m")
    model.compile(deepkit.optimizers.SGD(0.0), "mse", run_eagerly=True)
    model.summary()
    talkers = [
        callbacks.LearningRateScheduler(lambda epoch: 0.0, verbose=1),
        callbacks.EarlyStopping("loss", patience=1, verbose=1),
        callbacks.ModelCheckpoint(folder / "m.keras", verbose=1),
    ]
    model.fit(np.zeros((4, 1)), np.ones(4), epochs=5, callbacks=talkers, print_config=True)
    model.predict(np.ones((4, 1)))
    bar = utils.Progbar(2, interval=0)
    bar.add(1, [("100%s", 1.0)])
    bar.add(1)


def test_the_same_lines_are_logged_and_none_is_printed(tmp_path, capsys, caplog, monkeypatch):
    def lines(text):
        return re.sub(r"\d+s - \d+.?s/step|printed|logged", "", text).splitlines()

    caplog.set_level(logging.INFO, "deepkit")
    _talk(tmp_path / "printed")
    printed = capsys.readouterr().out
    assert "early stopping" in printed and not caplog.messages

    utils.disable_interactive_logging()
    assert not config.is_interactive_logging_enabled()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)  # a terminal gets no bar either
    _talk(tmp_path / "logged")
    assert capsys.readouterr() == ("", "")
    assert lines("\n".join(caplog.messages)) == lines(printed)


def test_a_console_that_lacks_a_character_gets_it_spelt_out(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1, name="tête_ω")])
    model.compile("sgd", "mse", metrics=[deepkit.metrics.MeanAbsoluteError(name="δ")])
    model.summary()
    model.fit(np.zeros((4, 1)), np.ones(4), verbose=2)
    shown = console.buffer.getvalue().decode("cp1252")
    assert "tête_\\u03c9 (Dense)" in shown and "\\u03b4: 1.0000" in shown
