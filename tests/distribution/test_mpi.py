"""Real MPI jobs on this machine. They need mpi4py and MPICH."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from deepkit.compiler.cpu.target import thread_count
from deepkit.distribution import startup
from tests.helpers import ROOT

LAUNCHER = Path(sys.executable).with_name("mpiexec")
pytestmark = pytest.mark.skipif(os.name == "nt", reason="MPICH has no wheel for Windows")


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.delenv("DEEPKIT_THREADS", raising=False)

    def run(name, ranks, fails=False, **settings):
        launcher = [LAUNCHER, "-localhost", "127.0.0.1", "-n", str(ranks)] if ranks else []
        command = [*launcher, sys.executable, "-m", "tests.distribution.jobs", name, tmp_path]
        options = {"env": os.environ | settings, "cwd": ROOT, "timeout": 240, "text": True}
        done = subprocess.run(command, capture_output=True, **options)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return run


@pytest.mark.parametrize("ranks", [2, 3])
def test_training_gives_the_result_of_one_process(job, ranks):
    assert job("same_as_one_process", ranks) == "compared\n"


def test_rank_0_gives_the_weights_and_alone_prints_and_writes(job, tmp_path):
    output = job("first_rank_leads", 3)
    assert output.count("Epoch") == 1
    assert output.endswith(f"threads {max(thread_count() // 3, 1)}\n")
    assert sorted(os.listdir(tmp_path)) == ["all.keras", "alone.keras", "rank0.csv", "rank0.keras"]


@pytest.mark.parametrize(
    ("how", "ranks", "messages"),
    [
        ("raise", 3, ["Rank 1 of 3 failed", "in misbehave", "KeyError: 'only in one rank'"]),
        ("exit", 2, ["Rank 1 has ended while rank 0 waits for it"]),
        ("model", 2, ["same model", "where rank 1 has a non-trainable float32 variable"]),
        ("length", 2, ["same data", "(23, 5, 3)", "(22, 5, 3)"]),
        ("stream", 2, ["same batches", "rank 0 has no more batches"]),
    ],
)
def test_trouble_in_one_rank_ends_the_job(job, how, ranks, messages):
    errors = job("failing", ranks, fails=True, HOW=how)
    assert [message for message in messages if message not in errors] == [], errors


def test_a_launcher_of_another_mpi_is_noticed(job):
    errors = job("failing", None, fails=True, OMPI_COMM_WORLD_SIZE="2")
    assert "The launcher started 2 processes, but the MPI library (MPICH" in errors


def test_without_a_launcher_there_is_one_process(job):
    assert job("resumable", None).count("Epoch") == 3


def test_a_killed_job_resumes_with_another_number_of_ranks(job):
    job("resumable", 2, fails=True, DIE="1")
    output = job("resumable", 3)
    assert "Epoch 2/3" in output and "Epoch 1/3" not in output


@pytest.mark.skipif(sys.platform != "linux", reason="needs CuPy")
def test_gpus_sum_through_nccl(job):
    assert job("on_gpus", 2) == "sums 16 graphs True\n"  # gradients and metrics, in 8 steps


@pytest.mark.parametrize(
    ("cores", "threads"), [([range(8)] * 2, 4), ([range(2), range(2, 8)], 2), ([range(2)] * 3, 1)]
)
def test_ranks_share_a_machines_cores(monkeypatch, cores, threads):
    monkeypatch.setenv("DEEPKIT_THREADS", "")
    monkeypatch.setattr(startup, "thread_count", lambda: len(cores[0]))
    startup.take_resources([startup.Resources(frozenset(each), None) for each in cores], 0)
    assert os.environ["DEEPKIT_THREADS"] == str(threads)


STRATEGY = """
import numpy as np, tensorflow as tf
x = np.linspace(-1, 1, 16, dtype="float32")[:, None]
with (strategy := tf.distribute.MirroredStrategy()).scope():
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(tf.keras.optimizers.SGD(0.5), "mse")
model.fit(x, x + 1, batch_size=16, verbose=0)
kernel, bias = model.get_weights()
assert np.allclose([kernel.item(), bias.item()], [np.mean(x * x), 1])
assert strategy.num_replicas_in_sync == 2
"""


def test_tensorflows_strategy_is_data_parallelism(tmp_path):
    (tmp_path / "lab.py").write_text(STRATEGY)
    launcher = [LAUNCHER, "-localhost", "127.0.0.1", "-n", "2"]
    command = [*launcher, sys.executable, "-m", "deepkit", "run", tmp_path / "lab.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
