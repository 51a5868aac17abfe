"""What `advise` found, in words and tables, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from gapguard.data.drawing import whole_and_detail
from gapguard.data.findings import counted
from gapguard.gap.result import GIVEN_BY_TRAINERS
from gapguard.gate.trial_result import MIN_F1
from gapguard.report.advice_result import Advice, AdviceResult, Combination, Compared, Outcome
from gapguard.report.factor_text import METHOD_IMAGES, amount, difference_and_remedy, measure
from gapguard.report.recipe_text import Table
from gapguard.report.text import describe_model, span

if TYPE_CHECKING:
    from gapguard.features.backbone import ModelIdentity
    from gapguard.gap.factors import Difference
    from gapguard.search.advice import Effect, Findings

_WORTH_A_LOOK = 0.03
_NO_REMEDY = {
    "no gain": ", but changing that gained nothing.",
    "trainer gives it": ", but a trainer that shifts its images or makes mosaics of them makes up for that.",
}


def advice_result(findings: Findings, model: ModelIdentity, data: dict[str, str]) -> AdviceResult:
    compared = {str(each.factor): _compared(each) for each in findings.differences}
    changes = [_advice(each, compared.pop(each.changes[0], None), findings) for each in findings.effects]
    best = findings.combined
    gain = Combination(list(best.changes), best.delta, best.interval, best.f1, best.map50, best.is_sure)
    alike = list(compared.values())
    notes = list(_notes(findings, changes, alike))
    rest = findings.render_next, findings.real_share, findings.scored, model, data
    return AdviceResult(_summary(gain, changes), changes, gain, alike, notes, *rest)


def _compared(difference: Difference) -> Compared:
    sides = difference.theirs, difference.ours
    real, synthetic = ((float(low), float(high)) for low, high in (np.quantile(each, [0.1, 0.9]) for each in sides))
    return Compared(difference.factor, *difference.trait, *difference.typical[::-1], real, synthetic, sides)


def _advice(effect: Effect, compared: Compared | None, findings: Findings) -> Advice:
    [name] = effect.changes
    outcome: Outcome = "helps" if effect.is_sure else "may help" if effect.delta >= _WORTH_A_LOOK else "no gain"
    if outcome == "no gain" and name in findings.exported:
        outcome = "only together"
    if outcome != "no gain" and name in GIVEN_BY_TRAINERS:
        outcome = "trainer gives it"
    if compared:
        difference, remedy = difference_and_remedy(compared, findings.side)
        advice = difference + _NO_REMEDY.get(outcome, f": {remedy}.")
    else:
        advice = (
            f"Adding {METHOD_IMAGES[name]} gained nothing." if outcome == "no gain" else f"Add {METHOD_IMAGES[name]}."
        )
    return Advice(
        **vars(compared or Compared(name)),
        advice=advice,
        outcome=outcome,
        delta=effect.delta,
        interval=effect.interval,
        map50_delta=effect.map50[1] - effect.map50[0],
        seeds=effect.seeds,
        pictures=[whole_and_detail(each.pixels, each.boxes) for each in findings.renders.example(name)],
    )


def describe_gain(gain: Advice | Combination) -> str:
    return f"{gain.delta:+.3f} ({span(gain.interval)})"


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _summary(gain: Combination, changes: list[Advice]) -> str:
    scores = (
        f"F1 on your photographs from {gain.f1[0]:.3f} to {gain.f1[1]:.3f}, {describe_gain(gain)}, "
        f"and mAP50 from {gain.map50[0]:.3f} to {gain.map50[1]:.3f}"
    )
    advised = _advised(gain, changes)
    if gain.advised:
        names = [each.factor for each in advised]
        edits = "Those edits of the renders take" if names[1:] else "That edit of the renders takes"
        edits = edits if set(names) == set(gain.factors) else f"Editing the renders in {_listed(gain.factors)} takes"
        return f"Change {_listed(names)}. {edits} {scores}."
    if advised:
        first = f"Change {advised[0].factor}, which raises F1 on your photographs by {describe_gain(advised[0])}."
        return f"{first} No edit that can be exported held up with fresh seeds."
    if gain.factors and gain.delta >= _WORTH_A_LOOK:
        return f"Nothing found for sure. Changing {_listed(gain.factors)} takes {scores}, which may be chance."
    return f"Nothing found: no change raises F1 on your photographs, which is {gain.f1[0]:.3f}, by more than chance."


def _notes(findings: Findings, changes: list[Advice], alike: list[Compared]) -> Iterator[str]:
    if idle := [each.factor for each in changes if each.outcome == "no gain" and each.property]:
        yield f"The renders differ in {_listed(idle)}, but no gain was found in changing that."
    if alike:
        yield f"They need no change in {_listed(each.factor for each in alike)}."
    if held := [each.factor for each in changes if each.factor in findings.unexportable and each.outcome != "no gain"]:
        yield f"An export leaves out {_listed(held)}: that would train on parts of photographs that are kept out."
    if findings.untried:
        yield f"Not tried, since your recipe keeps photographed objects out of training: {_listed(findings.untried)}."
    elif not findings.exported:
        yield "Your recipe also trains on photographs, which hides what the renders lack. Try --set train.real_share=0."
    if max(findings.combined.f1) < MIN_F1:
        yield "The detector finds too little for small gains to show. `gapguard audit` looks for faults in the labels."


def worth_making(result: AdviceResult) -> list[Advice]:
    return _advised(result.gain, result.changes)


def _advised(gain: Combination, changes: list[Advice]) -> list[Advice]:
    """Those that help; and of a combination that does, those that seem to, or else all."""
    together = [each for each in changes if gain.advised and each.factor in gain.factors]
    together = [each for each in together if each.outcome != "only together"] or together
    return [each for each in changes if each.outcome == "helps" or any(each is other for other in together)]


def method(result: AdviceResult) -> str:
    recipe = f"with real data at {result.real_share:.0%}" if result.real_share else "on synthetic data alone"
    return (
        f"Short trainings {recipe}, scored on {counted(result.scored_images, 'photograph')} that no edit was fitted "
        f"to; {describe_model(result.model)}. The intervals allow for having picked the best of many."
    )


def changes_table(result: AdviceResult) -> Table:
    rows = [
        [each.factor, *_values(each), describe_gain(each), f"{each.map50_delta:+.3f}", each.outcome]
        for each in result.changes
    ]
    return Table(["Change", "Measure", "Renders", "Photographs", "F1", "mAP50", "Outcome"], rows)


def alike_table(result: AdviceResult) -> Table:
    return Table(
        ["Factor", "Measure", "Renders", "Photographs"], [[each.factor, *_values(each)] for each in result.alike]
    )


def _values(found: Compared) -> list[str]:
    if not (trait := found.property):
        return [""] * 3
    return [measure(trait, found.label), amount(trait, found.synthetic), amount(trait, found.real)]
