"""Every file of a dataset, and what became of it, so that none is passed over in silence."""

import hashlib
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

from gapguard.data import findings
from gapguard.data.findings import Finding, name_some
from gapguard.data.images import IMAGE_SUFFIXES

Role = Literal[
    "read",
    "companion",  # a mask, a depth map, a README
    "held_out",  # in a declared val or test split
    "ignored",  # by data.ignore
    "set_aside",  # by a repair
    "leftover",  # the frame that BlenderProc was saving when it was stopped
    "unlisted",  # an image that a list of images leaves out
    "orphan",  # labels without an image
    "disputed",  # labels that another format's contradict
    "reshaped",  # in a release: labels whose polygons changed, and no box
    "unread",
]

NOT_JUDGED: tuple[Role, ...] = ("leftover", "unlisted", "orphan", "disputed", "unread")
# For the roles that the inventory reports itself. The contract reports orphans.
CODES: dict[Role, str] = {
    "leftover": "unlisted_image",
    "unlisted": "unlisted_image",
    "disputed": "labels_disagree",
    "unread": "unread_file",
}

_OTHER_PICTURES = (
    *(".exr", ".hdr", ".pfm", ".gif", ".avif", ".heic", ".heif", ".dng", ".jp2", ".jxl", ".mpo", ".tga", ".dds"),
    *(".ppm", ".pgm", ".pnm", ".mp4", ".avi", ".mov", ".mkv", ".webm"),
)
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_LABELS = (
    *(".json", ".jsonl", ".ndjson", ".geojson", ".odgt", ".xml", ".csv", ".tsv", ".txt", ".yaml", ".yml"),
    *(".parquet", ".arrow", ".tfrecord", ".record", ".hdf5", ".h5", ".npy", ".npz", ".pkl", ".mat"),
)
_MEMBERS_TO_SNIFF = 50_000

SET_ASIDE = ".gapguard-set-aside"  # the folder, in a repaired copy; trainers and readers pass over hidden ones
_FORMATS = "YOLO, COCO, VOC, KITTI, LabelMe, Unity, Replicator, Kubric, Ultralytics' NDJSON or a metadata.jsonl"
FORMAT_NOT_READ = f"that format is not read. Convert it to {_FORMATS}."
_IGNORE = "If they are no training data, list them in data.ignore or .dvcignore."


@dataclass(frozen=True, eq=False)
class File:
    name: str  # relative to the dataset's folder
    shown: str  # as messages show it
    place: str  # its absolute path, in a fifth of the memory that a Path takes
    role: Role
    known_md5: str | None = None
    beside_unread_labels: bool = False

    @property
    def path(self) -> Path:
        return Path(self.place)

    @property
    def md5(self) -> str:
        return self.known_md5 or self._md5  # so that most files need no dict to cache it in

    @cached_property
    def _md5(self) -> str:
        return md5_of(self.path)

    @cached_property
    def holds_images(self) -> bool:
        names = _members(self.path) if self.name.lower().endswith(_ARCHIVES) else [self.name]
        return any(name.lower().endswith(IMAGE_SUFFIXES + _OTHER_PICTURES) for name in names)

    @property
    def may_hold_labels(self) -> bool:
        return self.role in ("orphan", "disputed", "reshaped") or self.name.lower().endswith(_LABELS)

    @property
    def mend(self) -> str:
        """How to have it read."""
        name = self.name.lower()
        if self.role in ("unlisted", "leftover"):
            return "List them in the data.yaml or the label file that leaves them out."
        if self.role == "orphan":
            return "Add the images that these labels are for."
        if self.role == "disputed":
            return "Their images have other boxes in another format, which were used. Make the two agree."
        if self.role == "reshaped":
            return "Their polygons, masks or keypoints changed, and only boxes are judged: look at them yourself."
        if name.endswith(_ARCHIVES):
            return "Unpack archives."
        if name.endswith(_OTHER_PICTURES):
            return "Save frames as PNG or JPEG."
        if any(part.startswith(".") for part in name.split("/")):
            return "Take the leading dot out of hidden names."
        if name.endswith(IMAGE_SUFFIXES):
            return "Give each image labels, in YOLO or another format that is read; empty ones for a background."
        return f"If a {Path(name).suffix} file here holds labels, {FORMAT_NOT_READ}" if self.may_hold_labels else ""


def md5_of(path: Path) -> str:
    """The hash that DVC uses."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _members(archive: Path) -> Iterable[str]:
    with suppress(OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):  # then it counts as any other file
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as opened:
                yield from (member.name for member in islice(opened, _MEMBERS_TO_SNIFF))
        else:
            with zipfile.ZipFile(archive) as zipped:
                yield from zipped.namelist()


def may_be_ignored(files: Iterable[File]) -> bool:
    """To ignore labels would turn their images into backgrounds, and to ignore those images would lose them."""
    return not any(file.may_hold_labels or file.beside_unread_labels for file in files)


def describe(files: Sequence[File]) -> str:
    """Names them, images first, and says how to have them read."""
    files = sorted(files, key=lambda file: not file.holds_images)
    mends = dict.fromkeys(filter(None, (file.mend for file in files)))
    return " ".join([f"{name_some((file.shown for file in files), 2)}.", *mends, *[_IGNORE] * may_be_ignored(files)])


def unread_findings(files: Iterable[File]) -> list[Finding]:
    by_code = defaultdict(list)
    for file in files:
        if file.role in CODES:
            by_code[CODES[file.role]].append(file)
    return [
        Finding(
            code,
            "warning",
            f"Left out ({len(alike):,}): {describe(alike)}",
            tuple(file.shown for file in alike),
        )
        for code, alike in by_code.items()
    ]


def not_judged_findings(files: Sequence[File]) -> list[Finding]:
    if not files:
        return []
    with_images = sum(file.holds_images for file in files)
    among = f", {with_images:,} of them with images" if with_images else ""
    message = f"Not judged: {findings.counted(len(files), 'new or changed file')}{among}: {describe(files)}"
    names, faults = tuple(file.shown for file in files), tuple((file.shown, file.md5) for file in files)
    settings = ("data.ignore",) * may_be_ignored(files)
    return [
        Finding(findings.NOT_JUDGED, "error" if with_images else "warning", message, names, faults, settings=settings)
    ]
