"""The one place that imports Ultralytics, with its side effects switched off or undone.

It reads its settings once for the whole process, so they are gapguard's only in a process of gapguard's own.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch
from PIL import Image

from gapguard.cache import cache_home
from gapguard.process import OWNED

_SETTINGS = {
    "YOLO_CONFIG_DIR": str(cache_home()),
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "ULTRALYTICS_SAFE_LOAD": "1",
}

_environment, _open_image = dict(os.environ), Image.open
_torch_threads, _opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
os.environ.update(_SETTINGS if OWNED.is_set() else {})
try:
    from ultralytics.cfg import get_cfg
    from ultralytics.data.build import InfiniteDataLoader
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.models.yolo.detect import DetectionTrainer
    from ultralytics.nn.modules import Index
    from ultralytics.nn.tasks import DetectionModel, torch_safe_load
    from ultralytics.utils import LOGGER, callbacks, downloads
    from ultralytics.utils.loss import v8DetectionLoss
finally:
    # The user's own programs, started later, must not inherit them.
    for _name in os.environ.keys() - _environment.keys():
        del os.environ[_name]
    os.environ.update(_environment)
    Image.open = _open_image
    torch.set_num_threads(_torch_threads)
    cv2.setNumThreads(_opencv_threads)

__all__ = [
    "DetectionModel",
    "DetectionTrainer",
    "Index",
    "InfiniteDataLoader",
    "YOLODataset",
    "callbacks",
    "downloads",
    "get_cfg",
    "quiet",
    "torch_safe_load",
    "v8DetectionLoss",
]


@contextmanager
def quiet() -> Iterator[None]:
    level = LOGGER.level
    LOGGER.setLevel(logging.ERROR)
    try:
        yield
    finally:
        LOGGER.setLevel(level)
