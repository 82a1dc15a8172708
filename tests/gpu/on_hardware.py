"""`make gpu-check`: the checks, the benchmark and a profile on a real GPU, in eight minutes.

It needs NumPy and CuPy, and PyTorch for the comparison. Each part runs in a process of its own, so
it goes on past any failure, a crash or a hang included.
"""

import argparse
import concurrent.futures
import contextlib
import functools
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import warnings
from pathlib import Path

from benchmarks.workloads import FOR_GPUS, MAIN
from deepkit.core import gpus
from tests.gpu.checks import CHECKS
from tests.gpu.report import CONTESTANTS, Report
from tests.helpers import ROOT

# By which share of the time each part ends. One that ends sooner leaves the next more.
_CHECKS_END, _EAGER_END, _TIMING_END, _PROFILE_END = 0.3, 0.7, 0.9, 0.98
_PATIENCE = 0.2  # for one workload
_OUT_OF_TIME = "Out of time."


def run(arguments, deadline, on_line=None, patience=float("inf")):
    """Run Python until the deadline, or until it has been silent for too long.

    Returns whether it ended well, and what it printed or why it failed.
    """
    if time.time() >= deadline:
        return False, _OUT_OF_TIME
    settings = {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}
    settings |= {"DEEPKIT_DEVICE": "cpu", "DEEPKIT_OFFLINE": "1", "PYTHONFAULTHANDLER": "1"}
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        options = {"stdout": subprocess.PIPE, "stderr": errors, "start_new_session": True}
        command = [sys.executable, *arguments]
        process = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | settings, text=True, **options
        )
        lines, heard = [], [time.time()]

        def listen():
            for line in process.stdout:
                heard[0] = time.time()
                (on_line or lines.append)(line)

        (listener := threading.Thread(target=listen)).start()
        try:
            while process.poll() is None and time.time() < min(deadline, heard[0] + patience):
                time.sleep(0.05)
            status = process.poll()
        finally:
            with process, contextlib.suppress(ProcessLookupError):
                try:
                    os.killpg(process.pid, signal.SIGKILL)  # with its compilers' workers
                finally:
                    listener.join()
        errors.seek(0)
        reason = _OUT_OF_TIME if status is None else f"{errors.read()[-2500:]}Status {status}."
    return status == 0, reason if status != 0 else "".join(lines)


class Tour:
    def __init__(self, given):
        self.report, self._given, self._start = Report(given.report), given, time.time()
        # bfloat16 is the package ml_dtypes'.
        half = "bfloat16" if importlib.util.find_spec("ml_dtypes") else "float16"
        self._precisions = given.precisions or ["float32", half, "tf32"]
        self._peers = CONTESTANTS[1:] if importlib.util.find_spec("torch") else ()

    def _until(self, share):
        return self._start + share * self._given.seconds

    def _benchmark(self, task, precision, workloads, until, on_figures=lambda found: None):
        """Go through the workloads, in a new process after each that fails."""
        left = list(workloads)

        def on_line(line):
            if line.startswith('{"workload"'):
                on_figures(json.loads(line))
                left.pop(0)

        while left:
            command = [
                "benchmarks/on_gpu.py",
                task,
                precision,
                *left,
                *["--brief"] * self._given.brief,
            ]
            passed, output = run(
                command, self._until(until), on_line, _PATIENCE * self._given.seconds
            )
            if not left or task == "warm":
                return
            is_late = time.time() >= self._until(until)
            lost = [left.pop(0) for _ in left[: None if is_late or passed else 1]]
            is_ours = task in ("deepkit", "profile") and not is_late
            self.report.problem(f"{task} in {precision} on {', '.join(lost)}", output, is_ours)

    def check(self):
        def one(name):
            command = ["-m", "tests.gpu.on_hardware", "--only", name]
            self.report.check(name, *run(command, self._until(_CHECKS_END)))

        # Nothing is timed yet, so spare cores can compile for PyTorch.
        cores = os.cpu_count()
        with (
            concurrent.futures.ThreadPoolExecutor(max(cores // 2, 2)) as checking,
            concurrent.futures.ThreadPoolExecutor(max(cores // 3, 1)) as warming,
        ):
            for precision in self._precisions if self._peers else ():
                for workload in self._given.workloads:
                    warming.submit(self._benchmark, "warm", precision, [workload], _CHECKS_END)
            list(checking.map(one, self._given.checks))

    def time(self):
        """The slow starter goes last, in case time runs out."""
        turns = [
            (each, name) for each in self._precisions for name in ("deepkit", *self._peers[:1])
        ]
        turns += [(each, name) for each in self._precisions for name in self._peers[1:]]
        for precision, name in turns:
            until = _TIMING_END if name == "torch.compile" else _EAGER_END
            note = functools.partial(self.report.figure, precision, name)
            self._benchmark(name, precision, self._given.workloads, until, note)
        if not self._peers:
            self.report.problem("PyTorch", "It isn't installed.", is_ours=False)

    def profile(self):
        if worst := self.report.worst():
            precision, workload = worst
            note = functools.partial(self.report.profile, precision)
            self._benchmark("profile", precision, [workload], _PROFILE_END, note)

    def take(self):
        self.report.machine(run(["-m", "deepkit", "doctor"], self._until(0.1))[1])
        self.check()
        self.time()
        self.profile()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CHECKS, metavar="CHECK", help="run it in this process")
    parser.add_argument("--checks", nargs="*", choices=CHECKS, default=[*CHECKS], metavar="CHECK")
    parser.add_argument("--workloads", nargs="*", default=[*MAIN, *FOR_GPUS])
    parser.add_argument("--precisions", nargs="+")
    parser.add_argument("--seconds", type=float, default=480)
    parser.add_argument("--brief", action="store_true", help="tiny data, for the emulator")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    given = parser.parse_args(arguments)
    if given.only:
        warnings.simplefilter("error", UserWarning)  # taking a plainer route is a failure here
        warnings.filterwarnings("ignore", "deepkit can't make machine code")  # for the CPU's part
        try:
            CHECKS[given.only]()
        except unittest.SkipTest as reason:
            print(f"skipped, since {reason}")
        return 0
    if problem := gpus.absence():
        print(f"There is no GPU to check. {problem}", file=sys.stderr)
        return 2
    tour = Tour(given)
    tour.take()
    print(f"\n{tour.report}")
    return int(tour.report.has_failed)


if __name__ == "__main__":
    sys.exit(main())
