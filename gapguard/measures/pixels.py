"""How one frame looks, in a few numbers that need no network. Boxes are in fractions of the frame."""

from collections.abc import Iterator

import cv2
import numpy as np

_ONE_COLOUR, _RINGING = 6, 15  # levels by which JPEG varies a flat background, and one beside an edge
_NOISE_WINDOW = 256
_BLIND_TO_EDGES = np.outer([1, -2, 1], [1, -2, 1]) / 6  # Immerkær's filter, which keeps the variance of white noise
_EDGE_LEVELS = 10
_BOX_PX = 20  # at which an outline counts for more than grain or texture
_RING_PX, _EDGE_SHARE = 2, 0.05

# A grid of 6 × 6 cells: 4 × 4 in a box, and a ring around it. Then what each cell counts for in the four numbers.
_GRID = np.array([-1, -0.5, -0.25, 0, 0.25, 0.5, 1])
_IN_THE_BOX, _IN_ITS_CORE = (np.pad(np.ones((6 - 2 * ring,) * 2), ring) for ring in (1, 2))
_TO_THE_RIGHT = np.outer([0.3, 1, 1, 1, 1, 0.3], [-1, -1, -0.3, 0.3, 1, 1])
_PATTERNS = np.reshape(
    [
        _IN_THE_BOX / 16 - (1 - _IN_THE_BOX) / 20,
        _TO_THE_RIGHT,
        _TO_THE_RIGHT.T,
        _IN_ITS_CORE / 4 - (_IN_THE_BOX - _IN_ITS_CORE) / 12,
    ],
    (4, -1),
)


def shadows_and_highlights(pixels: np.ndarray) -> list[float]:
    """The grey levels of its darkest tenth and its brightest hundredth, from 0 to 1."""
    counts = np.bincount(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).ravel()).cumsum()
    return (np.searchsorted(counts, [0.1 * counts[-1], 0.99 * counts[-1]]) / 255).tolist()


def noise(pixels: np.ndarray) -> float:
    """Its deviation in grey levels. Scaling would average it away, so this takes the middle of the frame as it is."""
    top, left = (max(side - _NOISE_WINDOW, 0) // 2 for side in pixels.shape[:2])
    grey = cv2.cvtColor(pixels[top : top + _NOISE_WINDOW, left : left + _NOISE_WINDOW], cv2.COLOR_RGB2GRAY)
    return float(1.48 * np.median(np.abs(cv2.filter2D(grey, cv2.CV_32F, _BLIND_TO_EDGES))))


def plain_share(pixels: np.ndarray, xyxyn: np.ndarray) -> float:
    """How much of what lies outside the boxes has one colour."""
    around = pixels[~_covered(pixels, xyxyn, _RING_PX)][::7].astype(int)
    return float(np.mean(np.abs(around - np.median(around, axis=0)).max(axis=1) <= _ONE_COLOUR)) if len(around) else 0.0


def object_colours(pixels: np.ndarray, xyxyn: np.ndarray) -> np.ndarray:
    """For the middle of each box, the shares of its pixels that are magenta, and that are one mid grey."""
    shares = []
    for inside in _middles(pixels, xyxyn):
        (red, green, blue), level = inside.T, inside.mean(axis=1)
        purple = np.minimum(red, blue)
        magenta = (purple > 60) & (green < 0.4 * purple) & (np.abs(red - blue) < 0.25 * purple)
        grey = (
            (np.ptp(inside, axis=1) <= _ONE_COLOUR) & (np.abs(level / (np.median(level) + 1) - 1) < 0.2) & (level > 60)
        )
        shares.append((magenta.mean(), grey.mean()))
    return np.reshape(shares, (-1, 2))


def background_detail(pixels: np.ndarray, xyxyn: np.ndarray) -> float:
    return _mean_detail(_detail(pixels), ~_covered(pixels, xyxyn, _RING_PX))


def distinctness(pixels: np.ndarray, box: np.ndarray) -> float:
    """The detail in a box over that around it: about 2 for an object, 1 for nothing, and less for a smear."""
    size = np.array(pixels.shape[1::-1])
    around = (1.5 * box - 0.5 * np.roll(box, 2)).clip(0, 1)
    if not (crop := pixels[_window(pixels, around, 0)]).size or ((box[2:] - box[:2]) * size).min() < 4:
        return np.nan
    scale = np.minimum(_BOX_PX / ((box[2:] - box[:2]) * size), 1)
    crop = cv2.resize(crop, (crop.shape[1::-1] * scale).round().astype(int).clip(2), interpolation=cv2.INTER_AREA)
    inside = _covered(crop, ((box - np.tile(around[:2], 2)) / np.tile(around[2:] - around[:2], 2))[None], 0)
    return _mean_detail(detail := _detail(crop), inside) / _mean_detail(detail, ~inside)


def box_fit(grey: np.ndarray, xyxyn: np.ndarray) -> np.ndarray:
    """Four means over the boxes: how far the edges lie in them, to their right, below them, and in their cores.

    A flip lowers the first, a shift moves the next two, and a loose box raises the last.
    """
    if not len(xyxyn):
        return np.full(len(_PATTERNS), np.nan)
    edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    sums = cv2.integral(edges, sdepth=cv2.CV_32S if edges.size < 2**23 else cv2.CV_64F)
    low, high = np.nan_to_num(xyxyn).clip(-9, 9).reshape(-1, 2, 2, 1).swapaxes(0, 1)
    lines = ((low + high) / 2 + np.abs(high - low) * _GRID).clip(0, 1) * np.array(grey.shape[::-1])[:, None]
    across, down = lines.round().astype(int).swapaxes(0, 1)
    amounts = np.diff(np.diff(sums[down[:, :, None], across[:, None]], axis=1), axis=2).reshape(len(xyxyn), -1)
    sizes = (np.diff(down)[:, :, None] * np.diff(across)[:, None]).reshape(len(xyxyn), -1)
    usual = amounts.sum(axis=1, keepdims=True) / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
    return _PATTERNS @ np.log((amounts + usual + 1) / (sizes + 1) + 2).mean(axis=0)  # an empty cell is a usual one


def has_colour(pixels: np.ndarray) -> bool:
    return bool(np.mean(np.ptp(pixels[::4, ::4], axis=2) > _ONE_COLOUR) > 0.1)


def edge_signs(pixels: np.ndarray, xyxyn: np.ndarray) -> np.ndarray:
    """Across and down, at each pixel: 1 where it gets brighter, −1 where darker, and else 0. The boxes are masked."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.int16)
    steps = np.stack([grey[1:, 1:] - grey[1:, :-1], grey[1:, 1:] - grey[:-1, 1:]])
    return np.ma.array(np.sign(steps) * (np.abs(steps) >= _EDGE_LEVELS), mask=[_covered(pixels, xyxyn, 1)[1:, 1:]] * 2)


def fits_a_cut_out(pixels: np.ndarray, box: np.ndarray, every: np.ndarray) -> bool:
    """Against one colour, an object's extent needs no model: nothing lies around the box, and each side touches it."""
    around = pixels[_covered(pixels, box[None], 2 * _RING_PX) & ~_covered(pixels, every, _RING_PX)].astype(int)
    inside = pixels[_window(pixels, box, 0)].astype(int)
    if not len(around) or not inside.size:
        return False
    colour = np.median(around, axis=0)
    is_object, strays = (np.abs(each - colour).max(axis=-1) > _RINGING for each in (inside, around))
    down, across = (max(round(_EDGE_SHARE * side), 1) for side in is_object.shape)
    edges = is_object[:down], is_object[-down:], is_object[:, :across], is_object[:, -across:]
    return strays.mean() < _EDGE_SHARE and all(edge.any() for edge in edges)


def _detail(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(np.abs(cv2.Laplacian(pixels, cv2.CV_16S, borderType=cv2.BORDER_REPLICATE)))
    return np.maximum(np.maximum(red, green), blue)


def _mean_detail(detail: np.ndarray, where: np.ndarray) -> float:
    """One level more, so that two flat regions are alike."""
    return float(detail[where].mean()) + 1 if where.any() else np.nan


def _window(pixels: np.ndarray, xyxyn: np.ndarray, margin: int) -> tuple[slice, slice]:
    xyxy = (xyxyn.clip(0, 1) * (pixels.shape[1::-1] * 2)).round().astype(int)
    left, top, right, bottom = (xyxy + margin * np.array([-1, -1, 1, 1])).clip(min=0)
    return slice(top, bottom), slice(left, right)


def _covered(pixels: np.ndarray, xyxyn: np.ndarray, margin: int) -> np.ndarray:
    covered = np.zeros(pixels.shape[:2], bool)
    for box in xyxyn:
        covered[_window(pixels, box, margin)] = True
    return covered


def _middles(pixels: np.ndarray, xyxyn: np.ndarray) -> Iterator[np.ndarray]:
    """Those of at least 4 by 4 pixels, since JPEG smears the colour of less."""
    for box in 0.8 * xyxyn + 0.2 * np.roll(xyxyn, 2, axis=1):
        if min((middle := pixels[_window(pixels, box, 0)]).shape[:2]) >= 4:
            yield cv2.resize(middle, (12, 12), interpolation=cv2.INTER_NEAREST).reshape(-1, 3).astype(int)
