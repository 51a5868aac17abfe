"""What dvc.lock records about the pipeline. MLflow's plugins import this, so it stays light."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LOCK_FILE = "dvc.lock"
RESULTS = Path("results/gapguard")
DETECTOR = RESULTS / "detector"
CORE_STAGES = ("gap_validate", "gap_measure", "gap_measure_predictions", "gap_train_real", "gap_train")
SCORES = ("f1", "precision", "recall", "map50", "map50_95")
VERSION_FILES = {
    "measure": RESULTS / "measure.json",
    "predictions": RESULTS / "metrics" / "predictions.json",
    "train_real": RESULTS / "train_real.json",
    "train": RESULTS / "train.json",
}


@dataclass(frozen=True)
class DataVersion:
    path: str
    hash: str  # DVC's: `<md5>.dir`


def folder_hash(md5_by_name: Mapping[str, str]) -> str:
    """As DVC names a version of a folder."""
    entries = [{"md5": md5, "relpath": name} for name, md5 in sorted(md5_by_name.items())]
    return f"{hashlib.md5(json.dumps(entries).encode(), usedforsecurity=False).hexdigest()}.dir"


def recorded_hash(entry: Mapping[str, Any]) -> str | None:
    """Of a folder in dvc.lock or a .dvc file. With a cloud-versioned remote, its files are listed instead."""
    files = entry.get("files")
    return folder_hash({file["relpath"]: file["md5"] for file in files}) if files else entry.get("md5")


class Lock:
    def __init__(self, content: bytes) -> None:
        from ruamel.yaml import YAML

        self._stages: dict[str, Any] = (YAML(typ="safe").load(content) or {}).get("stages", {})

    def settings(self, stages: tuple[str, ...]) -> dict[str, Any]:
        """The parameters that these stages last ran with, under keys relative to `gapguard:`."""
        used = (self._stages.get(stage, {}).get("params", {}).get("params.yaml", {}) for stage in stages)
        return {key.removeprefix("gapguard."): value for values in used for key, value in values.items()}

    def inputs(self, stage: str = "gap_validate") -> dict[str, DataVersion]:
        """`real` and `synthetic` as the stage last saw them; empty if it never ran."""
        settings = self.settings((stage,))
        hashes = {Path(each["path"]): recorded_hash(each) for each in self._stages.get(stage, {}).get("deps", [])}
        paths = {role: settings.get(f"data.{role}") for role in ("real", "synthetic")}
        return {
            role: DataVersion(Path(path).as_posix(), found)
            for role, path in paths.items()
            if path and (found := hashes.get(Path(path)))
        }

    def output(self, path: Path) -> DataVersion | None:
        outputs = (each for stage in self._stages.values() for each in stage.get("outs", []))
        found = next((recorded_hash(each) for each in outputs if Path(each["path"]) == path), None)
        return DataVersion(path.as_posix(), found) if found else None


def find_project(start: Path) -> Path | None:
    """The nearest folder at or above `start` whose dvc.yaml has gapguard's stages."""
    for folder in (start, *start.parents):
        if (folder / "dvc.yaml").is_file() and b"gap_validate" in (folder / "dvc.yaml").read_bytes():
            return folder
    return None
