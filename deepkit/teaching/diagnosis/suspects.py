"""A suspect is a measurement that looks wrong. A trial without it says whether it does harm."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from deepkit.teaching.diagnosis.case import AS_IT_IS, Case
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.trials import Change

# By how much a trial's error must be lower. These are about 8 and 16 points of accuracy.
CLEARLY, BY_FAR = 0.14, 0.28


class Suspect(NamedTuple):
    finding: Finding
    change: Change | None = None
    margin: float = CLEARLY
    is_glaring: bool = False  # then a model that struggles is evidence enough
    is_certain: bool = False  # then the measurement alone is


class Verdict(NamedTuple):
    finding: Finding
    error: float  # that is left with the change


def tried(case: Case, suspect: Suspect) -> Verdict | None:
    """Confirm a suspect if a copy without it beats both the model and a copy with it."""
    margin = max(suspect.margin, case.noise if case.is_split else 0.5)
    if suspect.change is None or case.score is None or case.score.error < margin:
        return None
    if (trial := case.trial(suspect.change)) is None or (control := case.trial(AS_IT_IS)) is None:
        return None
    to_beat = min(case.score.error, control.score.error, 1)
    if trial.score.error > min(to_beat - margin, 0.7 * to_beat):
        return None
    proof = (
        f" With the change below, a copy had {trial.score.words} after {case.steps} steps; without "
        f"it, {control.score.words}."
    )
    finding = suspect.finding._replace(evidence=suspect.finding.evidence + proof)
    return Verdict(finding, trial.score.error)


def confirmed(case: Case, suspects: Iterable[Suspect]) -> list[Verdict]:
    """Return those that a trial confirms, the one whose removal helps most first."""
    return sorted(filter(None, (tried(case, each) for each in suspects)), key=lambda v: v.error)
