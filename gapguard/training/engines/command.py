"""The `command` engine: the user's own trainer, as a program that reads a YOLO dataset and writes predictions."""

import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from gapguard.data.dataset import Sample
from gapguard.data.detections import Detections
from gapguard.data.formats.predictions import read_predictions
from gapguard.data.images import encode_jpeg
from gapguard.data.inventory import md5_of
from gapguard.data.write import YoloWriter
from gapguard.errors import BadDataError, ExportError, GapguardError, UsageError
from gapguard.files import write_file
from gapguard.process import unwinding_when_terminated
from gapguard.progress import in_threads, log
from gapguard.training.engines.base import Detector, Engine
from gapguard.training.engines.trainer_code import files_behind
from gapguard.training.recipe import Draws, Recipe

_REQUIRED = ("{data}", "{images}", "{predictions}")
_LOG_LINES = 20
_LOG_BYTES = 4000


class CommandEngine(Engine):
    def fit(self, recipe: Recipe, seed: int) -> Detector:
        if missing := [name for name in _REQUIRED if not self._takes(name)]:
            raise UsageError(
                f"train.command lacks {' and '.join(missing)}. Give it as a list, such as "
                "['{python}', train.py, '{data}', '{images}', '{predictions}']."
            )
        return _CommandDetector(self, recipe, seed)

    def require_export(self, path: Path) -> None:
        if not self._takes("{export}"):
            raise ExportError("train.command has no {export}, the file that it should write its detector to. Add it.")

    def depends_on(self) -> Any:
        return list(map(md5_of, files_behind(self.params.command)))

    def _takes(self, placeholder: str) -> bool:
        return any(placeholder in word for word in self.params.command)


class _CommandDetector(Detector):
    """One run of the command both trains and predicts, so it waits until the images are known."""

    def __init__(self, engine: CommandEngine, recipe: Recipe, seed: int) -> None:
        self._engine, self._recipe, self._seed = engine, recipe, seed
        self._scratch = tempfile.TemporaryDirectory(prefix="gapguard-")  # removed with this detector
        self._exported = Path(self._scratch.name, "detector.pt")

    def predict(self, samples: Sequence[Sample]) -> list[Detections]:
        with unwinding_when_terminated(), tempfile.TemporaryDirectory(prefix="gapguard-") as scratch:
            folder = Path(scratch)
            values = self._stage(folder, samples)
            command = [
                re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), word)
                for word in self._engine.params.command
            ]
            problem = _run(command, folder / "log", self._engine.params.timeout_s)
            try:
                if not problem:
                    return read_predictions(folder / "predictions", samples, len(self._engine.classes))
            except BadDataError as error:
                problem = f"wrote predictions that cannot be read: {error}"
            raise GapguardError(f"train.command {problem}\n{_end_of(folder / 'log')}")

    def export(self, path: Path) -> None:
        if not self._exported.is_file():
            raise GapguardError("train.command wrote no file to {export}. Make it save its detector there.")
        write_file(path, self._exported.read_bytes())

    def _stage(self, folder: Path, samples: Sequence[Sample]) -> dict[str, object]:
        """Copies, so that no trainer can write into a dataset. Phases become one, each weighted by its steps."""
        engine = self._engine
        plan = engine.plan(self._recipe)
        mix, steps = Draws.blend(plan), sum(steps for _, steps in plan)
        log.info(f"Training {self._recipe.title}: {len(mix.samples):,} images, {steps:,} steps, seed {self._seed}")
        epoch = mix.epoch(steps * engine.batch, self._seed)
        # Its val is its training set too: a trainer must not pick its best epoch on what it is then scored on.
        writer = YoloWriter(folder / "data", engine.classes)

        def add(numbered: tuple[int, Sample]) -> None:
            number, sample = numbered
            writer.add(f"{number:06}", sample.pixels(), [box for box in sample.objects if box.label in engine.classes])

        def show(numbered: tuple[int, Sample]) -> None:
            write_file(folder / "images" / f"{numbered[0]:06}.jpg", encode_jpeg(numbered[1].pixels()))

        for name in ("images", "predictions"):
            (folder / name).mkdir()
        list(in_threads(add, enumerate(epoch)))
        list(in_threads(show, enumerate(samples)))
        return {
            "data": folder / "data/data.yaml",
            "images": folder / "images",
            "predictions": folder / "predictions",
            "export": self._exported,
            "python": sys.executable,
            "seed": self._seed,
            "steps": steps,
            "epochs": math.ceil(steps * engine.batch / len(epoch)),
            "batch": engine.batch,
            "imgsz": engine.imgsz,
        }


def _run(command: Sequence[str], log_file: Path, timeout_s: float) -> str | None:
    """What went wrong, if anything."""
    with log_file.open("wb") as output:
        try:
            process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
        except OSError as error:
            raise UsageError(f"train.command cannot start {command[0]}: {error.strerror}. Check its path.") from None
        try:
            code = process.wait(timeout_s)
        except psutil.TimeoutExpired:
            return f"was stopped after {timeout_s:g} s. Raise train.timeout_s, or lower the steps."
        finally:
            with suppress(psutil.NoSuchProcess):  # its data loaders must not outlive it
                for each in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
    return f"failed with exit code {int(code)}." if code else None


def _end_of(log_file: Path) -> str:
    with log_file.open("rb") as file:
        file.seek(max(0, log_file.stat().st_size - _LOG_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-_LOG_LINES:]
    return "\n".join(["The end of its log:", *(f"  | {line}" for line in lines)]) if lines else "Its log is empty."
