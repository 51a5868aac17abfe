"""What `recipe` found, in a sentence or two."""

from collections.abc import Sequence

from gapguard.data.findings import name_some
from gapguard.search.recipe_result import Confirmed, Gain
from gapguard.training.team import UNMEASURED


def summary_beside_real(real_only: Confirmed, challenger: Confirmed | None) -> str:
    if challenger is None or challenger.gain is None:
        return "Nothing beats real data alone: no source's labels can be learnt. Run `gapguard audit` on them."
    change = (
        f"F1 on the real val split from {real_only.f1:.3f} to {challenger.f1:.3f}, {describe_gain(challenger.gain)}"
    )
    if challenger.gain.delta <= 0:
        return f"Nothing beats real data alone. The best recipe with synthetic data takes {change}."
    if challenger.gain.interval[0] <= 0:
        return f"Nothing clearly beats real data alone. The best recipe takes {change}, which may be chance."
    return f"The synthetic data helps. The best recipe takes {change}."


def summary_without_real(all_alike: Confirmed, challenger: Confirmed | None) -> str:
    if challenger is None or challenger.gain is None or challenger.gain.delta <= 0:
        return f"Synthetic data alone reaches an F1 of {all_alike.f1:.3f}, and no weighting of its sources does better."
    change = f"from {all_alike.f1:.3f} to {challenger.f1:.3f}, {describe_gain(challenger.gain)}"
    doubt = ", which may be chance" * (challenger.gain.interval[0] <= 0)
    return f"On synthetic data alone, weighting the sources takes F1 on real images {change}{doubt}."


def summary_without_labels(unlearnable: Sequence[str]) -> str:
    if unlearnable:
        return f"{UNMEASURED} The labels of {name_some(unlearnable)} cannot be learnt. Run `gapguard audit` on them."
    return f"{UNMEASURED} Nothing speaks for leaving a source out."


def describe_gain(gain: Gain) -> str:
    return f"{gain.delta:+.3f} ({gain.interval[0]:+.3f} to {gain.interval[1]:+.3f})"
