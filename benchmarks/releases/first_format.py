"""Records of format 1, which kept each training's detections, as records of today's format.

Their truth pools RW with VW, and their gate has no audit. The trial's rule is today's, on the seeds that they hold.
"""

from typing import Any

import numpy as np

from gapguard.data.findings import Finding
from gapguard.gate.looks import TrialRule
from gapguard.gate.trial_result import Trial
from gapguard.params import GateParams
from gapguard.results import plain
from gapguard.scoring.matching import Matches, score

Record = dict[str, Any]

_BITS = 2 ** np.arange(10)  # one for each IoU threshold
_BROKEN = ("shifted", "loose", "missing", "unrendered", "upside down")
_KINDS = {"truth": "truth", "stock": "fine-tune"}


def upgraded(settings: Record, records: list[Record]) -> tuple[Record, list[Record]]:
    def matches(record: Record, split: str) -> Matches:
        image, label, thousandths, hit, ignored = np.array(record[split], int)
        hit, ignored = (bits[:, None] & _BITS > 0 for bits in (hit, ignored))
        return Matches(image, label, thousandths / 1000, hit, ignored, np.array(settings["objects"][split]))

    trials = {tuple(record["job"][1:]): matches(record, "val") for record in records if record["job"][0] == "trial"}
    new = []
    for record in records:
        kind, release, seed = record["job"]
        if kind in _KINDS:
            f1 = {split: score(matches(record, split)).f1 for split in ("val", "test")}
            new.append({"job": [_KINDS[kind], release, seed], "seconds": record["seconds"], "f1": f1})
        elif kind == "measures":
            new.append(record | {"job": ["peers", release, 0]})
            if seeds := [seed for name, seed in trials if name == release and ("baseline", seed) in trials]:
                sides = [[trials[name, seed] for seed in seeds] for name in ("baseline", release)]
                new.append({"job": ["gate", release, 0], **_gate(settings, record["contract_errors"], *sides)})
    broken = [name for name in settings["releases"] if name.endswith(_BROKEN)]
    return settings | {"format": 1, "broken": broken}, new


def _gate(settings: Record, errors: list[str], before: list[Matches], after: list[Matches]) -> Record:
    gate, groups = GateParams(**settings["parameters"]["gate"]), np.array(settings["val_groups"])
    look = TrialRule(groups, settings["classes"], gate).last_look(lambda _: (before, after))
    trial = Trial(
        **vars(look.overall) | {"outcome": look.outcome},
        **dict.fromkeys(("val_images_needed", "advice", "control", "stress_test", "amount")),
        classes=look.classes,
        seeds=len(after),
        steps=gate.trial_steps,
        f1_by_seed=look.plain.by_seed.tolist(),
        val_images=len(groups),
        blind=look.blindness is not None,
        real_share=settings["parameters"]["train"]["real_share"] or 0.0,
        sources={},
    )
    findings = [Finding(code, "error", "", ()) for code in errors]
    stages = plain({"findings": findings, "audit": None, "trend": None, "trial": trial})
    return {"stages": stages, "delta": trial.smoothed.delta}
