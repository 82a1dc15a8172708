"""What `make gpu-check` has found so far, as Markdown."""

import statistics
import threading

from benchmarks.workloads import MAIN

CONTESTANTS = ("deepkit", "torch", "torch.compile")


def _block(text):
    return f"\n````\n{text.strip()}\n````\n"


class Report:
    """The file is written anew with each finding, so it is whole whenever the run ends."""

    def __init__(self, path):
        self._path, self._lock = path, threading.RLock()
        self._machine, self._checks, self._problems, self._profiles = "", {}, [], []
        self.figures = {}  # by precision, workload and contestant
        self.has_failed = False

    def _noted(self, line):
        with self._lock:
            print(line, flush=True)
            draft = self._path.with_suffix(".draft")
            draft.write_text(str(self), "utf-8")
            draft.replace(self._path)

    def machine(self, text):
        self._machine = text
        self._noted(text)

    def check(self, name, passed, output):
        with self._lock:
            self._checks[name] = (
                (output.strip() or "passed") if passed else f"FAILED{_block(output)}"
            )
            self.has_failed |= not passed
            self._noted(f"{name}: {self._checks[name]}")

    def figure(self, precision, contestant, found):
        self.figures.setdefault(precision, {}).setdefault(found["workload"], {})[contestant] = found
        self._noted(f"{contestant}, {found['workload']}, {precision}: {found['step']:.3g} ms")

    def problem(self, what, output, is_ours):
        self.has_failed |= is_ours
        self._problems.append(
            f"- {what} {'FAILED' if is_ours else 'gave no figure'}{_block(output)}"
        )
        self._noted(self._problems[-1].splitlines()[0])

    def profile(self, precision, found):
        title = f"`{found['workload']}` in {precision}"
        lines = [f"{found['launches']} launches, {found['total']:.3g} ms. The slowest, in µs:"]
        for milliseconds, description in found["slowest"]:
            parts = [line.strip()[:60] for line in description.splitlines()]
            lines.append(f"{milliseconds * 1e3:9.1f}  {'; '.join(parts)[:200]}")
        self._profiles += [f"## Profile of {title}", _block("\n".join(lines))]
        self._noted(f"{title} is profiled")

    def worst(self):
        """Return the precision and workload furthest behind a peer, or else the slowest."""
        rows = {
            (precision, workload): row
            for precision, table in self.figures.items()
            for workload, row in table.items()
            if "deepkit" in row
        }

        def badness(key):
            steps = {name: found["step"] for name, found in rows[key].items()}
            ours = steps.pop("deepkit")
            return ours / min(steps.values()) if steps else 0, ours

        return max(rows, key=badness, default=None)

    def _table(self, precision):
        yield f"## Milliseconds per step in {precision}"
        yield "| Workload | deepkit | First step, s | PyTorch | Ratio | `reduce-overhead` | Ratio |"
        yield "|---" * 7 + "|"
        ratios = {peer: [] for peer in CONTESTANTS[1:]}
        for workload, row in self.figures[precision].items():
            ours = row.get("deepkit")
            cells = [f"{ours['step']:.3g}", f"{ours['start']:.1f}"] if ours else ["", ""]
            for peer, found in ratios.items():
                ratio = row[peer]["step"] / ours["step"] if ours and peer in row else None
                found += [ratio] * bool(ratio and workload in MAIN)
                cells += [f"{row[peer]['step']:.3g}" if peer in row else ""]
                cells += [f"{ratio:.2f}x" if ratio else ""]
            yield f"| `{workload}` | {' | '.join(cells)} |"
        means = [
            f"{statistics.geometric_mean(x):.2f}x" if len(x) == len(MAIN) else ""
            for x in ratios.values()
        ]
        yield "| Geometric mean of the seven | | | | {} | | {} |\n".format(*means)

    def __str__(self):
        parts = ["# deepkit on a GPU", _block(self._machine), "## Checks"]
        parts += [*(f"- {name}: {verdict}" for name, verdict in sorted(self._checks.items())), ""]
        parts += [line for precision in self.figures for line in self._table(precision)]
        parts += [*self._profiles, *["## Without a figure"] * bool(self._problems), *self._problems]
        return "\n".join(parts) + "\n"
