"""Where the stages write. dvc.yaml names the same paths."""

import csv
import io
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gapguard import results
from gapguard.files import write_file
from gapguard.tracking.lock import RESULTS

DEMO = Path("data/demo")
AUGMENTED = RESULTS / "augmented"
STUDY_REPORT = RESULTS / "study_report"
RECIPE_REPORT = RESULTS / "recipe_report"
ADVICE_REPORT = RESULTS / "advice_report"
ADVISED = RESULTS / "advised"
VAE = RESULTS / "vae.safetensors"


def cleared(folder: Path) -> Path:
    """DVC clears a stage's outputs too, but a script can also be run by hand."""
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def save_metrics(name: str, values: Mapping[str, float | None]) -> None:
    """A few headline figures, so that `dvc metrics diff` stays readable."""
    rounded = {key: round(value, 7) for key, value in values.items() if value is not None}
    results.save(RESULTS / "metrics" / f"{name}.json", rounded)


def hold_the_studys_places() -> None:
    """`dvc metrics diff` and `dvc plots diff` fail on a file that dvc.yaml names and that no run has made yet."""
    if not (RESULTS / "metrics/study.json").exists():
        save_metrics("study", {})
    if not (RESULTS / "plots/study.csv").exists():
        write_file(RESULTS / "plots/study.csv", "arm,amount,val_f1\n")


def save_plot(name: str, rows: Iterable[Mapping[str, Any]]) -> None:
    table, text = list(rows), io.StringIO()
    writer = csv.DictWriter(text, list(table[0]) if table else [], lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)
    write_file(RESULTS / "plots" / f"{name}.csv", text.getvalue())
