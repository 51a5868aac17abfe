"""Files that exporters write beside a dataset and that no detector trains on: masks, depth maps, READMEs."""

import posixpath
import re
from collections.abc import Collection, Iterable

from gapguard.data.tree import stem

_NOTES = re.compile(
    r"""(readme|licen[cs]e|notice|copying|changelog|citation)([._-].*)?\.(txt|rst|cff|pdf|html)
    |readme|licen[cs]e|notice|copying|changelog|.*\.md
    |metadata\.(json|txt|ya?ml)|notes\.json|gapguard-repair\.json|obj\.data|.*\.cache
    |classes\.txt|.*\.names|data(set)?\.ya?ml|(train|val|valid|validation|trainval|test)\.txt
    |(annotation|metric|sensor)_definitions\.json|(metrics_\d+|sensors|egos)\.json""",
    re.VERBOSE | re.IGNORECASE,
)
_LISTS = re.compile(r"(^|/)imagesets/.*\.txt$", re.IGNORECASE)

# A companion is named by one of the first words. The others may stand beside it, or in its frame's name.
_KINDS = re.compile(
    r"semantic|instance|panoptic|segmentation|segmap|masks?|depth|distance|normals?|flow|disparity|motion|occlusion"
    r"|pointcloud|velodyne|calib|bounding|params|stereo"
)
_FILLERS = re.compile(
    r"rgb|images?|colou?r|class|object|id|labels?|mapping|maps?|visib|box|tight|loose|prim|paths|to|camera|plane|vectors"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]")
_NOT_WORDS = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<=_)[23]d(?=_|$)")
_RIGHT_CAMERA = "image_3"  # KITTI's


def _words(part: str) -> list[str]:
    return ["stereo"] if part == _RIGHT_CAMERA else [w.lower() for w in _WORD.findall(_NOT_WORDS.sub("", part))]


def _names_a_kind(part: str) -> bool:
    return any(map(_KINDS.fullmatch, _words(part)))


def _own_words(part: str) -> tuple[str, ...]:
    """What tells one frame from the next: `0003` of both rgb_0003 and semantic_segmentation_0003."""
    return tuple(word for word in _words(part) if not (_KINDS.fullmatch(word) or _FILLERS.fullmatch(word)))


def kinds_in_folders(name: str) -> int:
    return sum(map(_names_a_kind, name.split("/")[:-1]))


def _without_one(folders: list[str]) -> list[tuple[str, tuple[str, ...]]]:
    return [(folder, (*folders[:depth], *folders[depth + 1 :])) for depth, folder in enumerate(folders)]


def find_companions(names: Collection[str], frames: Iterable[str]) -> set[str]:
    """A mask needs its frame beside it: a name alone would let a release called `masks` go by unseen."""
    found = {name for name in names if _NOTES.fullmatch(posixpath.basename(name)) or _LISTS.search(name)}
    claims = {name: _frames_claimed_by(name) for name in names if name not in found}
    if not any(claims.values()):
        return found
    present = set()
    for frame in frames:
        folders, words = frame.split("/")[:-1], _own_words(stem(frame))
        present |= {(tuple(folders), words), *((place, words) for _, place in _without_one(folders))}
    return found | {name for name, claimed in claims.items() if claimed & present}


def _frames_claimed_by(name: str) -> set[tuple[tuple[str, ...], tuple[str, ...]]]:
    folders = name.split("/")[:-1]
    if name.lower().endswith((".jpg", ".jpeg")) and _RIGHT_CAMERA not in folders:  # lossy, so a picture
        return set()
    places = [place for folder, place in _without_one(folders) if _names_a_kind(folder) and not _own_words(folder)]
    places += [tuple(folders)] if _names_a_kind(stem(name)) else []
    return {(place, _own_words(stem(name))) for place in places}
