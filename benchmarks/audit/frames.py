"""What a renderer can do to frames: faults to inject, and sound changes of look. Written apart from what finds them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from benchmarks.releases import faults
from gapguard.data.dataset import Box, Sample
from gapguard.demo.scenes import Scene

Random = np.random.Generator
Render = Callable[[Sequence[Sample], int, Random], Scene]  # of one row of a run


def painted(paint: Callable[[np.ndarray, list[Box], Random], np.ndarray]) -> Render:
    def render(run: Sequence[Sample], row: int, random: Random) -> Scene:
        boxes = list(run[row].objects)
        return np.clip(paint(run[row].pixels().astype(float), boxes, random), 0, 255).round().astype(np.uint8), boxes

    return render


def of_a_release(fault: faults.Fault) -> Render:
    return lambda run, row, random: fault(run[row].pixels(), list(run[row].objects), random)


def _stripes(pixels: np.ndarray, _: object, random: Random) -> np.ndarray:
    y, x = np.indices(pixels.shape[:2]) / max(pixels.shape)
    angle, count = random.uniform(0, np.pi), random.uniform(4, 40)
    return random.integers(0, 256, (2, 3))[((x * np.cos(angle) + y * np.sin(angle)) * 2 * count // 1 % 2).astype(int)]


def _flat(pixels: np.ndarray, _: object, random: Random) -> np.ndarray:
    """With a slope, or the contract alone would block it."""
    return random.uniform(30, 180, 3) + np.linspace(0, 50, len(pixels))[:, None, None] + 0 * pixels


def _unconverged(pixels: np.ndarray, _: object, random: Random) -> np.ndarray:
    light = (
        (pixels / 255) ** 2.2 * random.gamma(3, 1 / 3, (*pixels.shape[:2], 1)) * random.gamma(20, 0.05, pixels.shape)
    )
    return 255 * (light + (random.random((*pixels.shape[:2], 1)) < 0.002)) ** (1 / 2.2)


def _watermarked(pixels: np.ndarray, *_: object) -> np.ndarray:
    (height, width), text = pixels.shape[:2], np.zeros(pixels.shape[:2], np.uint8)
    place, thickness = (width // 12, height * 9 // 10), max(width // 200, 1)
    cv2.putText(text, "Trial version", place, cv2.FONT_HERSHEY_SIMPLEX, width / 450, 255, thickness, cv2.LINE_AA)
    return pixels + 0.7 * text[..., None] / 255 * (255 - pixels)


def _from_one_place(run: Sequence[Sample], row: int, random: Random) -> Scene:
    pixels, boxes = run[row].pixels(), list(run[row].objects)
    stage = cv2.resize(faults.unrendered(run[0].pixels(), list(run[0].objects), random)[0], pixels.shape[1::-1])
    return np.where(faults.mask_of(pixels, boxes, oval=False), pixels, stage), boxes


def _with_the_frame_of(other: Callable[[int, int], int]) -> Render:
    return lambda run, row, _: (run[other(row, len(run))].pixels(), list(run[row].objects))


def _night(pixels: np.ndarray, _: object, random: Random) -> np.ndarray:
    return random.normal(255 * (pixels / 255) ** 1.4 * (0.25, 0.3, 0.42), 2)


def _randomised(pixels: np.ndarray, _: object, random: Random) -> np.ndarray:
    hsv = cv2.cvtColor((pixels / 255).astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0], hsv[..., 1] = (hsv[..., 0] + random.uniform(0, 360)) % 360, hsv[..., 1] * random.uniform(0.3, 1.8)
    light = cv2.cvtColor(hsv.clip(0, (360, 1, 1)).astype(np.float32), cv2.COLOR_HSV2RGB).clip(0, 1)
    light = light ** random.uniform(0.6, 1.6) * random.uniform(0.6, 1.3) * random.uniform(0.8, 1.2, 3)
    blurred = cv2.GaussianBlur(255 * light, (0, 0), random.uniform(0.01, 0.006 * max(pixels.shape)))
    return random.normal(blurred, random.uniform(0, 12))


@dataclass(frozen=True)
class FrameFault:
    render: Render
    kinds: tuple[str, ...] = ()  # the right names, for a fault that has one
    broken: bool = False  # frames and labels disagree, so it must block
    shares: tuple[float, ...] = (1.0,)


_EMPTY = partial(FrameFault, broken=True, shares=(1.0, 0.1))

FRAME_FAULTS = {
    "noise": _EMPTY(painted(lambda pixels, _, random: random.integers(0, 256, pixels.shape))),
    "flat": _EMPTY(painted(_flat)),
    "stripes": _EMPTY(painted(_stripes)),
    "objects never rendered": _EMPTY(of_a_release(faults.unrendered)),
    "another scene's frame": FrameFault(_with_the_frame_of(lambda row, count: (row + count // 2) % count), broken=True),
    "a stuck frame": FrameFault(_with_the_frame_of(lambda row, *_: row // 30 * 30), ("stuck_frame",), broken=True),
    "upside down": FrameFault(painted(lambda pixels, *_: pixels[::-1]), ("upside_down", "y_flipped"), broken=True),
    "mirrored": FrameFault(painted(lambda pixels, *_: pixels[:, ::-1]), ("mirrored", "x_flipped"), broken=True),
    "red and blue swapped": FrameFault(painted(lambda pixels, *_: pixels[..., ::-1]), ("red_blue_swapped",)),
    "linear light": FrameFault(painted(lambda pixels, *_: 255 * (pixels / 255) ** 2.2), ("linear_light",)),
    "gamma twice": FrameFault(painted(lambda pixels, *_: 255 * (pixels / 255) ** (1 / 2.2)), ("gamma_twice",)),
    "no background": FrameFault(of_a_release(faults.without_background), ("no_background",)),
    "magenta objects": FrameFault(of_a_release(partial(faults.untextured, colour=(255, 0, 255))), ("untextured",)),
    "grey objects": FrameFault(of_a_release(faults.untextured), ("untextured",)),
    "unconverged": FrameFault(painted(_unconverged), ("unconverged",)),
    "a frozen camera": FrameFault(_from_one_place, ("frozen_camera",)),
    "a repeated seed": FrameFault(
        lambda run, row, _: (run[row % 8 * 3].pixels(), list(run[row % 8 * 3].objects)), ("repeated_seed",)
    ),
    "a watermark": FrameFault(painted(_watermarked), ("overlay",)),
}

SOUND_LOOKS = {
    **{name: of_a_release(getattr(faults, name)) for name in ("dark", "blurred", "grainy")},
    "night": painted(_night),
    "greyscale": painted(lambda pixels, *_: faults.grey(pixels)),
    "randomised": painted(_randomised),
}


def faulty_rows(count: int, share: float) -> list[int]:
    return sorted(np.random.default_rng(0).permutation(count)[: round(share * count)].tolist())


def rendered(render: Render, run: Sequence[Sample], share: float = 1.0) -> Iterator[Scene]:
    random, rows = np.random.default_rng(0), set(faulty_rows(len(run), share))
    for row, sample in enumerate(run):
        yield render(run, row, random) if row in rows else (sample.pixels(), list(sample.objects))
