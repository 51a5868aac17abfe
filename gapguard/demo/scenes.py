"""Whole scenes: a plain render for synthetic data, and a richer one through a camera that stands in for real data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gapguard.data.dataset import Box
from gapguard.demo.scenery import HEIGHT, WIDTH, photograph, plain_seascape, rich_seascape, texture
from gapguard.demo.ships import KINDS, draw_ship
from gapguard.measures.boxes import intersections
from gapguard.params import DemoParams

CLASS = "ship"

Scene = tuple[np.ndarray, list[Box]]
Names = Mapping[str, str] | None  # a class for each type of ship; by default they are all one


class Setup(NamedTuple):
    """Of the lifelike scenes. These values make the stand-in for real data, and others a renderer that is set wrong."""

    ship_types: Sequence[str] = tuple(KINDS)
    scale: tuple[float, float] = (0.12, 0.5)
    light: tuple[float, float] = (0.6, 1.1)
    blur: tuple[float, float] = (0.4, 1.1)
    seascapes: int | None = None  # how many there are, if they repeat
    backdrop: Callable[[np.random.Generator, int], np.ndarray] | None = None  # in their place, from the horizon's row


_AS_REAL = Setup()


def synthetic_scene(random: np.random.Generator, controls: DemoParams, names: Names = None) -> Scene:
    horizon = int(random.uniform(0.35, 0.6) * HEIGHT)
    scene = plain_seascape(random, horizon, _between(random, controls.sea_state))
    boxes = [
        _paste(scene, sprite, left, top, names[kind] if names else CLASS)
        for kind, sprite, left, top in _fleet(random, horizon, controls.ship_types, controls.scale)
    ]
    return _to_bytes(scene * _between(random, controls.light)), boxes


def real_scene(random: np.random.Generator, names: Names = None, setup: Setup = _AS_REAL) -> Scene:
    setting = random if setup.seascapes is None else np.random.default_rng(random.integers(setup.seascapes))
    horizon = int(setting.uniform(0.3, 0.62) * HEIGHT)
    scene, haze = rich_seascape(setting, horizon)
    scene = scene if setup.backdrop is None else setup.backdrop(random, horizon)
    fog = random.uniform(0.05, 0.55)
    boxes = []
    for kind, sprite, left, top in _fleet(random, horizon, setup.ship_types, setup.scale):
        height, width = sprite.shape[:2]
        distance = 1 - (top + height - horizon) / (HEIGHT - horizon)
        sprite[..., :3] *= random.uniform(0.65, 1) + 0.09 * texture(random, height, width, (2, 8), 3)
        sprite[..., :3] += fog * distance * (haze - sprite[..., :3])
        reflection = cv2.blur(sprite[::-1], (7, 3))[: HEIGHT - top - height] * (0.6, 0.6, 0.6, 0.35)
        _paste(scene, reflection, left, top + height)
        boxes.append(_paste(scene, sprite, left, top, names[kind] if names else CLASS))
    return _to_bytes(photograph(scene, random, setup.blur, setup.light)), boxes


def scenes(draw: Callable[[np.random.Generator], Scene], count: int, *seed: int) -> Iterator[Scene]:
    return (draw(np.random.default_rng([*seed, index])) for index in range(count))


def _between(random: np.random.Generator, ends: tuple[float, float]) -> float:
    return random.uniform(min(ends), max(ends))


def _fleet(
    random: np.random.Generator, horizon: int, kinds: Sequence[str], scale: tuple[float, float]
) -> Iterator[tuple[str, np.ndarray, int, int]]:
    """Sprites and their corners. No ship hides another or leaves the frame, so every box is exact."""
    taken = np.empty((0, 4))
    for _ in range(random.integers(2, 6)):
        nearness = random.random()
        length = WIDTH * (min(scale) + (max(scale) - min(scale)) * nearness)
        heading = random.uniform(0.6, 1) * random.choice([-1, 1])
        kind = kinds[int(random.integers(len(kinds)))]
        sprite = draw_ship(kind, length, heading, random)
        height, width = sprite.shape[:2]
        waterline = horizon + 4 + int((HEIGHT - horizon - 12) * nearness * random.uniform(0.4, 1))
        left, top = int(random.integers(max(1, WIDTH - width))), max(0, waterline - height)
        place = np.array([[left, top, left + width, top + height]])
        if top + height < HEIGHT and not intersections(place, taken).any():
            taken = np.vstack([taken, place])
            yield kind, sprite, left, top


def _paste(scene: np.ndarray, sprite: np.ndarray, left: int, top: int, label: str = CLASS) -> Box:
    bottom, right = top + sprite.shape[0], left + sprite.shape[1]
    region = scene[top:bottom, left:right]
    region += sprite[..., 3:] * (sprite[..., :3] - region)
    return Box(label, (left / WIDTH, top / HEIGHT, right / WIDTH, bottom / HEIGHT))


def _to_bytes(scene: np.ndarray) -> np.ndarray:
    return (scene.clip(0, 1) * 255).round().astype(np.uint8)
