"""What the audit is tried on: real data, its synthetic sources, and the clean releases made from them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.audit.frames import FRAME_FAULTS, SOUND_LOOKS, rendered
from benchmarks.harness import params
from benchmarks.releases.families import GROUPED, NAMED_BY_GROUP, folders_of, written
from gapguard import api
from gapguard.cache import cache_home
from gapguard.data.dataset import Sample
from gapguard.workspace import Workspace

DEVELOPMENT, SCORED = ("cars", "ships", "demo"), NAMED_BY_GROUP
RELEASE_IMAGES = 200  # the end of a source's run; what comes before is accepted data


@dataclass(frozen=True)
class Setting:
    title: str
    accepted: Sequence[Sample]
    release: Sequence[Sample]


class Family:
    def __init__(self, name: str) -> None:
        self.name, self._scratch = name, cache_home() / "releases"
        self.workspace = Workspace(params(*[GROUPED] * (name in SCORED)))
        real, *sources = self._folders()
        self.real = self.workspace.load(real, real=True)
        self.sources = {folder.name: self.workspace.load(folder) for folder in sources}

    def settings(self, source: str, release: Callable[[Sequence[Sample]], Sequence[Sample]] = list) -> list[Setting]:
        """A source's release beside its own earlier images, beside the next source, and with nothing accepted."""
        names, run = list(self.sources), self.sources[source].samples
        start = max(len(run) - RELEASE_IMAGES, len(run) // 3)
        other = names[(names.index(source) + 1) % len(names)]
        images = release(run[start:])
        return [
            Setting(f"{source} after itself", run[:start], images),
            Setting(f"{source} after {other}", self.sources[other].samples[:100], images),
            Setting(f"{source} first", (), images),
        ]

    def clean_releases(self) -> Iterable[tuple[str, Setting]]:
        for number, source in enumerate(self.sources):
            yield from (("as it is", setting) for setting in self.settings(source))
            changes = {name: partial(self.repainted, name, 1) for name in ("dark", "blurred", "grainy")}
            changes |= {name: partial(self._augmented, name) for name in ("rw-on-vw", "vw-on-rw")}
            for turn, (name, change) in enumerate(changes.items()):
                if (turn + number) % 5 < 3:  # three of the five for each source
                    yield name, self.settings(source, change)[(turn + number) % 3]
            for turn, name in enumerate(("night", "greyscale", "randomised", "randomised")[: 3 + (number < 2)]):
                yield name, self.settings(source, partial(self.repainted, name, 1))[(turn + turn // 3 + number) % 3]

    def repainted(self, name: str, share: float, run: Sequence[Sample]) -> Sequence[Sample]:
        render = SOUND_LOOKS[name] if name in SOUND_LOOKS else FRAME_FAULTS[name].render
        out = self._scratch / f"{self.name}-{Path(run[0].source).name}-{name}{f'-{share}' * (share < 1)}"
        return self.workspace.load(written(out, rendered(render, run[:120], share), self.real.classes)).samples

    def _augmented(self, method: str, run: Sequence[Sample]) -> Sequence[Sample]:
        out = self._scratch / f"{self.name}-{Path(run[0].source).name}-{method}"
        if not out.exists():
            synthetic = next(iter(self.sources.values())).with_samples(run)
            api.augment(method, self.real, synthetic, self.workspace.params, count=120, out=out)
        return self.workspace.load(out).samples

    def _folders(self) -> list[Path]:
        real, *sources = folders_of(self.name, self._scratch)
        if self.name in SCORED:
            return [real, *sorted(sources)]
        return [real, *(sources if self.name == "cars" else sources[:2])]
