"""Files that exporters write beside a dataset and that no detector trains on: masks, depth maps, READMEs."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection

from gapguard.data.images import IMAGE_SUFFIXES
from gapguard.data.tree import stem

_NOTES = re.compile(
    r"""(readme|licen[cs]e|notice|copying|changelog|citation)([._-].*)?\.(txt|rst|cff|pdf|html)
    |readme|licen[cs]e|notice|copying|changelog|.*\.md
    |metadata\.(json|txt|ya?ml)|notes\.json|gapguard-repair(-\d+)?\.json|obj\.data|.*\.cache
    |(predefined_)?classes\.txt|(class_names|labelmap)\.txt|.*\.names|data(set)?\.ya?ml
    |(train|val|valid|validation|trainval|test)\.txt
    |(annotation|metric|sensor)_definitions\.json|(metrics_\d+|sensors|egos|data_ranges|events)\.json""",
    re.VERBOSE | re.IGNORECASE,
)
_LISTS = re.compile(r"(^|/)imagesets/.*\.txt$", re.IGNORECASE)

# A companion is named by one of the first words. The others may stand beside it, or in its frame's name.
_KINDS = re.compile(
    r"semantic|instance|panoptic|segmentation|segmap|masks?|depth|distance|normals?|flow|disparity|motion|occlusion"
    r"|pointcloud|velodyne|calib|bounding|params|stereo|visualization"
)
_FILLERS = re.compile(
    r"rgba?|images?|colou?r|class|object|id|labels?|mapping|maps?|visib|box|tight|loose|prim|paths|to|camera|plane"
    r"|vectors|forward|backward|annotations|npy"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]")
_NOT_WORDS = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<=_)[23]d(?=_|$)")
_RIGHT_CAMERA = "image_3"  # KITTI's
_COLOUR_CHANNEL = re.compile(r"(?:^|(?<=[/_]))rgba?(?=[/_])")
_NUMBERED = re.compile(r"(.*?)(\d+(?:_\d+)*)(\.\w+)")

_Claim = tuple[tuple[str, ...], tuple[str, ...]]  # a frame's folders, and its own words


def find_companions(names: Collection[str], frames: Collection[str]) -> dict[str, set[str]]:
    """Each with the frames that it belongs to, of which notes have none.

    A mask needs its frame beside it: a name alone would let a release called `masks` go by unseen.
    """
    notes = {name for name in names if _NOTES.fullmatch(posixpath.basename(name)) or _LISTS.search(name)}
    rest = [name for name in names if name not in notes and not _is_picture(name)]
    return _other_channels(rest, frames) | _known_kinds(rest, frames) | {name: set() for name in notes}


def names_a_kind(part: str) -> bool:
    return any(map(_KINDS.fullmatch, _words(part)))


def kinds_in_folders(name: str) -> int:
    return sum(map(names_a_kind, name.split("/")[:-1]))


def _is_picture(name: str) -> bool:
    """JPEG is lossy, so no mask. It may be another view of the frame."""
    is_view = any(folder == _RIGHT_CAMERA or folder.endswith("Visualization") for folder in name.split("/")[:-1])
    return name.lower().endswith((".jpg", ".jpeg")) and not is_view


def _words(part: str) -> list[str]:
    return ["stereo"] if part == _RIGHT_CAMERA else [w.lower() for w in _WORD.findall(_NOT_WORDS.sub("", part))]


def _own_words(part: str) -> tuple[str, ...]:
    """What tells one frame from the next: `0003` of both rgb_0003 and semantic_segmentation_0003."""
    return tuple(word for word in _words(part) if not (_KINDS.fullmatch(word) or _FILLERS.fullmatch(word)))


def _without_one(folders: list[str]) -> list[tuple[str, tuple[str, ...]]]:
    return [(folder, (*folders[:depth], *folders[depth + 1 :])) for depth, folder in enumerate(folders)]


def _known_kinds(names: Collection[str], frames: Collection[str]) -> dict[str, set[str]]:
    claims = {name: claimed for name in names if (claimed := _frames_claimed_by(name))}
    present = defaultdict(set)
    for frame in frames if claims else ():
        folders, words = frame.split("/")[:-1], _own_words(stem(frame))
        for place in (tuple(folders), *(place for _, place in _without_one(folders))):
            present[place, words].add(frame)
    owners = {name: next(filter(None, map(present.get, claimed)), None) for name, claimed in claims.items()}
    return {name: own for name, own in owners.items() if own}


def _frames_claimed_by(name: str) -> list[_Claim]:
    """The likeliest first."""
    folders, words = name.split("/")[:-1], _own_words(stem(name))
    places = [place for folder, place in _without_one(folders) if names_a_kind(folder) and not _own_words(folder)]
    beside = [(tuple(folders), words)] if names_a_kind(stem(name)) else []
    for_one_object = [(place, words[:-1]) for place in places if re.fullmatch(r"\d{6}_\d{6}", stem(name))]  # BOP's
    return [*beside, *((place, words) for place in places), *for_one_object]


def _other_channels(names: Collection[str], frames: Collection[str]) -> dict[str, set[str]]:
    """What any annotator writes: a frame's path with a word of its own in the place of `rgb`.

    Images count only if every frame has one, since a few could be frames that lack labels.
    """
    numbered = defaultdict(list)
    for frame in frames if names else ():
        if (parts := _NUMBERED.fullmatch(frame)) and _COLOUR_CHANNEL.search(parts[1]):
            numbered[_COLOUR_CHANNEL.split(parts[1])[0], parts[2]].append(frame)
    sizes = Counter(camera for camera, _ in numbered)
    channels: dict[tuple[str, str, str], dict[str, set[str]]] = defaultdict(dict)
    for name in names if numbered else ():
        if parts := _NUMBERED.fullmatch(name):
            cameras = (parts[1][: cut.end()] for cut in re.finditer(r"^|[/_]", parts[1]))
            camera = max((each for each in cameras if (each, parts[2]) in numbered), key=len, default=None)
            if camera is not None and name.count("/") == numbered[camera, parts[2]][0].count("/"):
                channels[camera, parts[1], parts[3]][name] = set(numbered[camera, parts[2]])
    return {
        name: owners
        for (camera, start, suffix), members in channels.items()
        if not _COLOUR_CHANNEL.search(start[len(camera) :])
        and (suffix.lower() not in IMAGE_SUFFIXES or len(members) == sizes[camera] > 1)
        for name, owners in members.items()
    }
