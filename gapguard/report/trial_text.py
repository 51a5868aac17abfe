"""The trend, the trial and transfer in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gapguard.data.findings import counted
from gapguard.data.release import Release
from gapguard.gate import trial_result as found
from gapguard.gate.trial_result import SHARES, Comparison, Doubt, Transfer, Trial
from gapguard.report.results import Control, TrialResult

if TYPE_CHECKING:
    from gapguard.gap.trend import Trend

TRANSFER = "Transfer, the F1 on real images of a detector trained on synthetic data alone,"
AGREEMENT = "The agreement of detectors on what your photographs show"

_OUTCOMES = {"harm": "finds harm", "clear": "is clear", "inconclusive": "is inconclusive"}


def trial_result(trial: Trial, release: Release) -> TrialResult:
    advice = describe_doubt(trial.doubt) if trial.doubt else None
    return TrialResult(**vars(trial), advice=advice, control=_control(trial, release))


def describe_doubt(doubt: Doubt) -> str:
    match doubt:
        case found.SmallBoxes(side_px, imgsz, window):
            windows = f", and set model.window to {window}" if window else ""
            return f"The trial is blind: the median box is {side_px:.1f} px. Raise model.imgsz to {imgsz}{windows}."
        case found.WeakBaseline(f1):
            return (
                f"The trial is blind: the baseline reaches an F1 of only {f1:.2f} on real images. "
                "Raise gate.trial_steps or model.imgsz, or give the recipe more labelled real images to train on."
            )
        case found.OneScene():
            return "The real val split is too small to tell: its images are one group. Add about 100 of other scenes."
        case found.RareClass(label):
            return f"The real val split has too few boxes of the class '{label}' to tell. Add images of it."
        case found.FewImages(images, needed):
            return (
                f"The real val split is too small to tell: it has {images} images, and about {needed} would be enough."
            )
        case found.NearTheLimit(images):
            return (
                f"The change lies near the limit or varies between seeds, so more than {images} real validation "
                "images would not be enough alone. Raise gate.trial_steps too."
            )


def settings_named(doubt: Doubt | None) -> tuple[str, ...]:
    """By `describe_doubt`."""
    named: dict[type, tuple[str, ...]] = {
        found.SmallBoxes: ("model.imgsz",),
        found.WeakBaseline: ("gate.trial_steps", "model.imgsz"),
        found.NearTheLimit: ("gate.trial_steps",),
    }
    return named.get(type(doubt), ())


def _control(trial: Trial, release: Release) -> Control | None:
    amount = trial.amount
    if trial.outcome == "harm" and not release.changed:
        return Control(None, "removal", "The removed images were needed. Keep them.")
    if trial.outcome == "harm":
        keep = ", or keep the images that it removes" if release.removed else ""
        advice = f"Fix what the release shows{keep}. Adding less of it would only hide the harm."
        return Control(None, "content", advice)
    if amount is None or amount.outcome != "harm":
        return None
    if amount.cure is None:
        return Control(None, "amount", f"No train.real_share up to {SHARES[-1]} won the loss back. Add fewer images.")
    advice = (
        f"Set train.real_share to {amount.cure.real_share} in params.yaml. With that, F1 on real validation images "
        f"was {amount.cure.f1:.3f}, against {amount.f1_baseline:.3f} before the release."
    )
    return Control(amount.cure.f1, "amount", advice)


def scored_on(trial: Trial) -> str:
    """With no real data in the recipe, the real train split scores too."""
    return "real validation" if trial.real_share else "real"


def worst_change(trial: Trial | Transfer, score: str = "F1") -> tuple[str, Comparison]:
    """The comparison that the outcome rests on."""
    alone = [each for each in trial.sources.values() if each.outcome == "harm"]
    alike = {label: each for label, each in trial.classes.items() if each.outcome == trial.outcome}
    label = min(alike, key=lambda label: alike[label].smoothed.delta, default=None)
    if label is not None and alike[label].smoothed.delta < 2 * min(trial.smoothed.delta, 0):
        return f"the {score} of the class '{label}'", alike[label]
    return score, min(alone, key=lambda each: each.smoothed.delta, default=trial.overall)


def figures(
    trend: Trend | None, trial: Trial | None = None, transfer: Transfer | None = None, agreement: Transfer | None = None
) -> list[str]:
    """The sentences that a table can stand in for."""
    lines = [_describe_trend(trend)] if trend else []
    if trial:
        lines.append(
            f"The trial {_OUTCOMES[trial.outcome]}: over {trial.seeds} seeds, F1 on "
            f"{counted(trial.val_images, f'{scored_on(trial)} image')} goes {_change(trial)}."
        )
        rows = further_comparisons(trial).items()
        lines += [f"{what}, F1 on {scored_on(trial)} images goes {_change(each)}." for what, each in rows]
    named = (TRANSFER, transfer), (AGREEMENT, agreement)
    return lines + [f"{name} goes {_change(each.overall)}." for name, each in named if each]


def comparisons_of_parts(whole: Trial | Transfer) -> dict[str, Comparison]:
    rows = {f"For the class '{label}'": each for label, each in whole.classes.items() if each.outcome != "clear"}
    return rows | {f"With {name} alone": each for name, each in whole.sources.items()}


def further_comparisons(trial: Trial) -> dict[str, Comparison]:
    rows = comparisons_of_parts(trial)
    if trial.amount:
        rows["With the real share at {:.0%}, then {:.0%}".format(*trial.amount.real_shares)] = trial.amount
    if trial.stress_test:
        rows["With the release as half of the synthetic data"] = trial.stress_test
    return rows


def _describe_trend(trend: Trend) -> str:
    low, high = trend.interval
    change = f"{trend.delta:+.2e} ({low:+.2e} to {high:+.2e})"
    if not trend.flagged:
        return f"Latent BCE {'rises' if low > 0 else 'shows no clear change'}: {change}."
    if trend.excess_delta is None:
        return f"Latent BCE falls: {change}."
    than = "further than" if trend.worse_than_growth else "but no further than"
    return f"Latent BCE falls: {change}, {than} as much accepted synthetic data would take it."


def from_to(comparison: Comparison) -> str:
    return f"from {comparison.f1_baseline:.3f} to {comparison.f1_candidate:.3f}"


def _change(comparison: Comparison) -> str:
    delta, (low, high) = comparison.smoothed.delta, comparison.smoothed.interval
    return f"{from_to(comparison)}; smoothed, the change is {delta:+.3f} ({low:+.3f} to {high:+.3f})"
