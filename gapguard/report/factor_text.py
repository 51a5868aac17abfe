"""The words for what a renderer controls: in advice, and in a check's account of what changed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gapguard.gap.result import LIKENESS, VARIETIES, Shift
from gapguard.report.advice_result import Compared

_SAME_MIDDLE = 0.15  # of the photographs' range. Within that, the two differ in spread


class Words(NamedTuple):
    measure: str  # in tables and on axes
    number: str  # its format
    sentence: str  # with the number, and the objects that it is of
    to_raise: str
    to_lower: str = ""


_PX, _PERCENT, _RATIO = "{:.0f} px", "{:.0f}%", "{:.2f}"
WORDS = {
    "size": Words("box size", _PX, "{objects} are {}", "move the camera closer", "move the camera back"),
    "aspect": Words(
        "width over height",
        _RATIO,
        "{objects} are {} times as wide as high",
        "choose viewpoints from which they look wider",
        "choose viewpoints from which they look taller",
    ),
    "place across": Words(
        "place across",
        _PERCENT,
        "Objects lie {} of the way across",
        "place them further right",
        "place them further left",
    ),
    "place down": Words(
        "place down", _PERCENT, "Objects lie {} of the way down", "aim the camera higher", "aim the camera lower"
    ),
    "number": Words("objects in a frame", "{:.1f}", "A frame has {} objects", "place more", "place fewer"),
    "overlap": Words(
        "overlapped objects", _PERCENT, "Others overlap {} of the objects", "place them closer together", "part them"
    ),
    "share": Words("share of a class", _PERCENT, "{objects} are {} of all", "render more of them", "render fewer"),
    "exposure": Words(
        "mean grey level", "{:.0f}", "The mean grey level is {}", "raise the exposure", "lower the exposure"
    ),
    "contrast": Words(
        "contrast", _PERCENT, "Contrast is {}", "harden the light or thin the haze", "soften the light or add haze"
    ),
    "red": Words("red over green", _RATIO, "Red is {} times green", "make the light redder", "make the light less red"),
    "blue": Words(
        "blue over green", _RATIO, "Blue is {} times green", "make the light bluer", "make the light yellower"
    ),
    "saturation": Words("saturation", _PERCENT, "Saturation is {}", "use stronger colours", "use paler colours"),
    "blur": Words("blur", "{:.1f} px", "Edges are blurred by {}", "add lens blur", "take blur out"),
    "noise": Words("noise in grey levels", "{:.1f}", "Noise is {} grey levels", "add sensor noise", "take noise out"),
    VARIETIES[0]: Words(VARIETIES[0], "{:.0f}", "The variety of objects is {}", "add models and textures"),
    VARIETIES[1]: Words(VARIETIES[1], "{:.0f}", "The variety of backgrounds is {}", "add places and distractors"),
    LIKENESS: Words(
        "distance to real backgrounds",
        "{:.0f}",
        "{:.0%} of the backgrounds in your photographs are like none in your renders",
        "add such places",
    ),
}
_AT_A_SIZE = ("blur", "noise")
_WITHOUT_A_RANGE = ("overlap", "share", *VARIETIES)

METHOD_IMAGES = {
    "rw-on-vw": "renders with photographed objects pasted in",
    "vw-on-rw": "photographs with rendered objects pasted in",
    "noise-on-vw": "renders with patches of noise",
    "noise-on-rw": "photographs with patches of noise",
    "mixup": "blends of a photograph and a render",
    "fade-to-noise": "images that fade into noise",
    "mfda": "blends of a photograph and a render that a VAE makes",
}


def amount(trait: str, *values: float | None) -> str:
    """One value, or the ends of a range, with the unit once."""
    if None in values:
        return "–"
    *others, last = map(WORDS[trait].number.format, values)
    return " to ".join([*(each.rstrip(" px%") for each in others), last])


def measure(trait: str, label: str | None) -> str:
    return WORDS[trait].measure + f", '{label}'" * bool(label)


def _stated(trait: str, label: str | None, *values: float) -> str:
    return WORDS[trait].sentence.format(amount(trait, *values), objects=f"'{label}' objects" if label else "Objects")


def describe_shift(shift: Shift) -> str:
    before, after = _stated(shift.property, shift.label, shift.accepted), amount(shift.property, shift.release)
    real = "" if shift.real is None else f"; the real data has {amount(shift.property, shift.real)}"
    return f"{before} in the accepted data and {after} in the release{real}."


def difference_and_remedy(found: Compared, side: int) -> tuple[str, str]:
    """`side` is the longer side at which the pixels' numbers were measured."""
    assert found.property and found.real_range and found.synthetic_range
    assert found.real is not None and found.synthetic is not None
    trait, words, (low, high) = found.property, WORDS[found.property], found.real_range
    if trait == LIKENESS:
        return words.sentence.format(np.mean(found.values[1] > high)), words.to_raise

    def both(ours: Sequence[float], theirs: Sequence[float]) -> str:
        at = f", at a size of {side} px" * (trait in _AT_A_SIZE)
        return (
            f"{_stated(trait, found.label, *ours)} in your renders and {amount(trait, *theirs)} in your photographs{at}"
        )

    if trait not in _WITHOUT_A_RANGE and abs(found.real - found.synthetic) < _SAME_MIDDLE * (high - low):
        remedy = "vary that more" if np.ptp(found.synthetic_range) < high - low else "vary that less"
        return both(found.synthetic_range, found.real_range), remedy
    remedy = words.to_raise if found.synthetic < found.real else words.to_lower
    cover = "" if trait in _WITHOUT_A_RANGE or low == high else f", to cover {amount(trait, low, high)}"
    return both([found.synthetic], [found.real]), remedy + cover
