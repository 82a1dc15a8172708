"""`make gpu-check`: from end to end on the emulator, and past parts that crash or hang."""

import subprocess
import sys

from tests.gpu import on_hardware
from tests.helpers import ROOT

# It stands for a check or for benchmarks/on_gpu.py.
PART = """
import json, os, sys, time
given = sys.argv[1:]
if "--only" in given:
    os.abort() if "fit_eagerly" in given else sys.exit()
task, precision, *workloads = given[1:]
for name in workloads:
    if (task, name) == ("deepkit", "mlp") and precision == "tf32":
        os.abort()
    if (task, name) == ("torch.compile", "lstm") and precision == "tf32":
        time.sleep(999)
    step = {"deepkit": 1 + (name == "resnet"), "torch": 4, "torch.compile": 2}.get(task)
    slowest = [(0.002, "one kernel:\\\\n  (3,) add")]
    figures = {"step": step, "start": 1, "total": 1, "launches": 9, "slowest": slowest}
    print(json.dumps({"workload": name, **figures}), flush=True)
"""


def test_it_goes_on_past_crashes_and_hangs(machine, monkeypatch, tmp_path):
    run, path, sizes = on_hardware.run, tmp_path / "report.md", []

    def pretend(arguments, deadline, on_line=None, patience=None):
        sizes.append(path.exists() and len(path.read_text()))
        hangs = {"torch.compile", "tf32", "lstm"} <= set(arguments)
        part = ["-c", "pass"] if "doctor" in arguments else ["-Sc", PART, "x", *arguments[1:]]
        return run(part, deadline, on_line, 3 if hangs else 999)

    monkeypatch.setattr(on_hardware, "run", pretend)
    checks = ["--checks", "fit_eagerly", "fit_on_text"]
    assert on_hardware.main([*checks, "--report", str(path)]) == 1
    report = path.read_text()
    assert "fit_eagerly: FAILED" in report and "fit_on_text: passed" in report
    assert "deepkit in tf32 on mlp FAILED" in report and "Aborted" in report
    assert "torch.compile in tf32 on lstm gave no figure" in report
    assert report.count("| `attention` | 1 | 1.0 | 4 | 4.00x | 2 | 2.00x |") == 3
    assert report.count(f"| | | | {4 / 2 ** (1 / 7):.2f}x | | {2 / 2 ** (1 / 7):.2f}x |") == 2
    assert "Profile of `resnet`" in report
    assert len(set(sizes)) > 10  # it was written as the run went on


def test_it_runs_on_the_emulator_with_only_numpy_and_cupy(tmp_path):
    command = [sys.executable, "-m", "tests.gpu.emulated", "--bare", "-m", "tests.gpu.on_hardware"]
    command += ["--brief", "--checks", "tf32_is_close", "--workloads", "convnet"]
    command += ["--seconds", "3000", "--report", tmp_path / "report.md"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = (tmp_path / "report.md").read_text()
    assert "tf32_is_close: passed" in report and report.count("| `convnet` | ") == 3
    assert "Emulator, 16 GB" in report and "cuDNN: (" in report.partition("## Profile")[2]
