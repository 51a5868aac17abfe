"""Sky, sea and shore, and the camera that the stand-in for real data is seen through. Pixels are in [0, 1]."""

import cv2
import numpy as np

WIDTH, HEIGHT = 384, 240


def texture(random: np.random.Generator, height: int, width: int, cells: tuple[int, int], octaves: int) -> np.ndarray:
    """Smooth noise of about unit spread, with `cells` features down and across."""
    total = np.zeros((height, width), np.float32)
    for octave in range(octaves):
        coarse = random.standard_normal((cells[0] << octave, cells[1] << octave), np.float32)
        total += cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC) * 0.55**octave
    return total[..., None]


def _gradient(top: np.ndarray, bottom: np.ndarray, height: int) -> np.ndarray:
    return np.repeat(np.linspace(top, bottom, height, dtype=np.float32)[:, None], WIDTH, axis=1)


def _waves(random: np.random.Generator, height: int, octaves: int) -> np.ndarray:
    """Rows are stretched toward the viewer, so that waves shrink with distance."""
    flat = texture(random, 4 * height, WIDTH, (36, 14), octaves)
    return flat[(np.linspace(0, 1, height) ** 0.55 * (4 * height - 1)).astype(int)]


def plain_seascape(random: np.random.Generator, horizon: int, sea_state: float) -> np.ndarray:
    tint = random.uniform(-0.05, 0.05, 3)
    sky = _gradient(tint + np.array([0.36, 0.6, 0.92]), np.array([0.8, 0.89, 0.97]), horizon)
    sea = _gradient(tint + np.array([0.2, 0.45, 0.65]), tint + np.array([0.08, 0.27, 0.47]), HEIGHT - horizon)
    return np.vstack([sky, sea + 0.09 * sea_state * _waves(random, len(sea), 2)])


def rich_seascape(random: np.random.Generator, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The picture, and the colour of its haze."""
    overcast, dusk = random.random(), random.random() ** 4
    haze = np.array([0.78, 0.82, 0.86]) + dusk * np.array([0.16, -0.14, -0.36])
    sky = _gradient((1 - overcast) * np.array([0.3, 0.52, 0.84]) + overcast * 0.56, haze, horizon)
    clouds = np.clip(texture(random, horizon, WIDTH, (4, 4), 5) * 0.4 + overcast - 0.4, 0, 0.9)
    sky += clouds * (0.84 + 0.06 * texture(random, horizon, WIDTH, (6, 7), 3) - sky)
    deep = np.array([0.12, 0.25, 0.31]) + random.uniform(-0.05, 0.06) + random.uniform(-0.025, 0.025, 3)
    sea = _gradient(0.5 * haze + 0.4 * deep, deep, HEIGHT - horizon)
    waves, roughness = _waves(random, len(sea), 3), random.uniform(0.2, 1)
    sea += 0.06 * roughness * waves + 0.5 * np.clip(roughness * waves - 1.6, 0, 1)
    scene = np.vstack([sky, sea])
    if random.random() < 0.8:
        _add_shore(scene, random, horizon, haze)
    for _ in range(random.integers(0, 4)):
        _add_buoy(scene, random, horizon)
    return scene, haze


def _add_shore(scene: np.ndarray, random: np.random.Generator, horizon: int, haze: np.ndarray) -> None:
    def hazy(colour: np.ndarray | float, distance: float) -> list[float]:
        return ((1 - distance) * colour + distance * haze).tolist()

    ridge = random.uniform(4, 26) + 9 * texture(random, 1, WIDTH, (1, 4), 4)[0, :, 0]
    hills = np.arange(horizon)[:, None] > horizon - ridge
    shading = 0.025 * texture(random, horizon, WIDTH, (12, 30), 3)
    scene[:horizon][hills] = (shading + hazy(np.array([0.18, 0.28, 0.2]), random.uniform(0.25, 0.65)))[hills]
    centre = random.uniform(0, WIDTH)
    for x in random.normal(centre, 80, random.integers(4, 30)).astype(int).tolist():
        width, height = random.integers((6, 4), (30, 26)).tolist()
        colour = hazy(random.uniform(0.2, 0.95) + random.uniform(-0.08, 0.08, 3), 0.3)
        cv2.rectangle(scene, (x, horizon - height), (x + width, horizon), colour, -1)
        for y in range(horizon - height + 2, horizon - 1, 4):
            cv2.line(scene, (x + 2, y), (x + width - 2, y), hazy(0.2, 0.45))
    for x in random.normal(centre, 70, random.integers(0, 4)).astype(int).tolist():
        size, colour = int(random.integers(22, 44)), hazy(np.array([0.7, 0.22, 0.14]), 0.3)
        legs = [(0, 0), (0, -0.7), (0.15, -1), (0.9, -0.7), (-0.3, -0.7), (0.3, -0.7), (0.3, 0)]
        cv2.polylines(scene, [(np.array(legs) * size + (x, horizon)).astype(np.int32)], False, colour, 2)


def _add_buoy(scene: np.ndarray, random: np.random.Generator, horizon: int) -> None:
    x, y = int(random.integers(WIDTH)), int(random.integers(horizon + 8, HEIGHT))
    size = 3 + (y - horizon) // 12
    colour = (0.75, 0.16, 0.12) if random.random() < 0.5 else (0.12, 0.5, 0.26)
    cv2.fillPoly(scene, [np.array([(x - size // 2, y), (x + size // 2, y), (x, y - 2 * size)], np.int32)], colour)


def photograph(
    scene: np.ndarray, random: np.random.Generator, blur: tuple[float, float], light: tuple[float, float]
) -> np.ndarray:
    """Lens blur, vignetting, exposure, white balance and sensor noise."""
    scene = cv2.GaussianBlur(scene, (0, 0), random.uniform(*blur))
    radius = np.linspace(-1, 1, HEIGHT)[:, None, None] ** 2 + np.linspace(-1, 1, WIDTH)[:, None] ** 2
    gain = random.uniform(*light) * random.uniform(0.94, 1.06, 3) * (1 - random.uniform(0.04, 0.16) * radius)
    return scene * gain + random.normal(0, random.uniform(0.008, 0.03), scene.shape)
