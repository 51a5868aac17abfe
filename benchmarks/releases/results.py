"""One family's records at one real share: the truth, and what the gate and each peer made of the sound releases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.releases.catalogue import BASELINE
from benchmarks.releases.records import SHARES, Job, Kind, Records
from benchmarks.releases.verdicts import stages_of
from gapguard.gate.rules import Rule, UntestedFall, decide
from gapguard.gate.stages import Stages

TRIAL, TRANSFER = "The trial", "Transfer"
HARMFUL = -0.05  # a change in F1 below this
HARMLESS = -0.01  # above this
KINDS = ("Harmful", "In between", "Harmless")


@dataclass(frozen=True)
class Results:
    """Each array has one entry for each sound release."""

    records: Records
    share: float
    truth: np.ndarray
    decisions: list[Rule]
    predictors: dict[str, np.ndarray]  # higher predicts better
    measures: dict[str, np.ndarray]  # the change in each gap measure, whichever way is better

    @classmethod
    def of(cls, records: Records) -> Iterator["Results"]:
        """For each share whose jobs are done."""
        for share in (share for share in SHARES if not records.lacking(share)):
            gate = [records.found[Job("gate", name, share)] for name in records.sound]
            peers = [records.found[Job("peers", name)] for name in records.sound]
            ours = [{TRIAL: each["trial"], TRANSFER: each["transfer"]} for each in gate]
            predictors = _columns(ours) | _columns([each["predictors"] for each in peers])
            measures = _columns([each["measures"] for each in peers])
            decisions = [decide(stages_of(each)) for each in gate]
            yield cls(records, share, changes(records, records.sound, share), decisions, predictors, measures)

    @property
    def name(self) -> str:
        return self.records.path.stem

    @property
    def blocks(self) -> np.ndarray:
        return np.array([each.verdict == "block" for each in self.decisions])

    @property
    def kinds(self) -> dict[str, np.ndarray]:
        harmful, harmless = self.truth < HARMFUL, self.truth > HARMLESS
        return dict(zip(KINDS, (harmful, ~harmful & ~harmless, harmless), strict=True))

    @property
    def alarms(self) -> dict[str, np.ndarray]:
        found, sound = self.records.found, self.records.sound
        trends = [stages_of(found[Job("gate", name, self.share)]).trend for name in sound]
        return {
            "Latent BCE falls": np.array([each.flagged for each in trends]),
            "It falls more than by growth": np.array([bool(UntestedFall.of(Stages(trend=each))) for each in trends]),
            "Agreement falls": np.array([found[Job("peers", name)]["agreement"] == "harm" for name in sound]),
        }


def _columns(rows: Sequence[dict[str, float | None]]) -> dict[str, np.ndarray]:
    """Those that every row has a value in."""
    names = (name for name in rows[0] if all(row.get(name) is not None for row in rows))
    return {name: np.array([row[name] for row in rows]) for name in names}


def changes(
    records: Records,
    releases: Sequence[str],
    share: float,
    kind: Kind = "truth",
    split: str = "test",
    score: str = "f1",
) -> np.ndarray:
    """Each release's change in that score, averaged over seeds."""
    baseline, *others = (records.by_seed(kind, name, share, split, score).mean() for name in (BASELINE, *releases))
    return np.array(others) - baseline


def decisions_on_broken(records: Records, kind: Kind) -> list[Rule]:
    """As they are, or after their repair."""
    found = (records.found.get(Job(kind, name)) for name in records.settings["broken"])
    return [decide(stages_of(each)) for each in found if each and each["stages"]]
