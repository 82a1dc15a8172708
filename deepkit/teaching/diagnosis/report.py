"""What `diagnose` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from deepkit.teaching.pages import Block, Code, Heading, Page, Paragraph, Picture, Table


class Finding(NamedTuple):
    """One thing that is wrong: the `evidence` in numbers, its `cause`, and the line to `fix` it.

    >>> from deepkit.teaching import Finding
    >>> Finding("The inputs are too large", "They reach 255.", "Divide them.", "x = x / 255").fix
    'x = x / 255'
    """

    title: str
    evidence: str
    cause: str
    fix: str


class Report(Page, Sequence[Finding]):
    """The findings of `model.diagnose`, with the likeliest cause first.

    `len` counts them, `str` is their text, and a notebook shows them with pictures. `measurements`
    holds a sentence on each thing that was measured, whether it was in order or not.
    """

    def __init__(
        self,
        findings: Sequence[Finding],
        measurements: Mapping[str, str],
        pictures: Sequence[Picture] = (),
    ) -> None:
        self._findings, self.measurements, self._pictures = [*findings], {**measurements}, pictures

    def __len__(self) -> int:
        return len(self._findings)

    def __getitem__(self, place: Any) -> Any:
        return self._findings[place]

    def _blocks(self, is_rich: bool) -> Iterator[Block]:
        counts = ["nothing found", "one finding", f"{len(self)} findings, the likeliest first"]
        yield Heading(f"Diagnosis: {counts[min(len(self), 2)]}", 3)
        for place, finding in enumerate(self, 1):
            yield Heading(f"{place}. {finding.title}")
            yield from (Paragraph(finding.evidence), Paragraph(finding.cause), Code(finding.fix))
        if is_rich:
            yield Heading("What was measured")
            yield Table(("What", "Result"), [*self.measurements.items()])
            yield from self._pictures
        elif not self:
            yield from (
                Paragraph(f"{what}: {result}") for what, result in self.measurements.items()
            )
