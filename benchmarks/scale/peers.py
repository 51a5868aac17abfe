"""What a check of a large set is timed beside."""

import hashlib
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import Finished, finished, timed
from gapguard.process import cores

_CLEANVISION = "import sys, cleanvision; cleanvision.Imagelab(sys.argv[1]).find_issues(n_jobs=int(sys.argv[2]))"


def on_disk(dataset: Path) -> Path:
    """Linux forgets its images, so that no run finds them in memory because another has just read them."""
    os.sync()
    for file in (dataset / "images").iterdir():
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return dataset


def floor(dataset: Path) -> float:
    """The seconds that it takes to read, hash and decode its images, and no more."""
    files = sorted(map(str, (dataset / "images").iterdir()))
    with ProcessPoolExecutor(cores(), initializer=cv2.setNumThreads, initargs=(0,)) as pool:
        return timed(lambda: list(pool.map(_read, files, chunksize=50)))[0]


def _read(file: str) -> tuple[bytes, int]:
    content = Path(file).read_bytes()
    return hashlib.md5(content).digest(), cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR).size


def cleanvision(dataset: Path) -> Finished:
    """Its default search for odd images and duplicates. It reads no labels."""
    return finished(sys.executable, "-c", _CLEANVISION, dataset / "images", cores(), codes=[0])
