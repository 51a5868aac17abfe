"""Where a YOLO dataset keeps its class names and its splits."""

import posixpath
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, YAMLError

from gapguard.data.dataset import SPLITS, Split
from gapguard.data.formats.listing import class_name
from gapguard.data.split_names import split_from_path, split_named
from gapguard.data.tree import AnnotationError, Tree, path_parts, stem

MAX_YAML_BYTES = 1_000_000
_NULLS = ("", "null", "~", "None")


@dataclass(frozen=True)
class ClassList:
    file: str
    names: dict[int, str]
    keypoints: bool = False


@dataclass
class Layout:
    class_lists: dict[str, ClassList]  # by the folder that has one
    images: dict[str, Split | None]  # without those that a data.yaml leaves out
    listed: set[str]  # the images whose split a file gives


def is_class_file(name: str) -> bool:
    base = posixpath.basename(name).lower()
    return base in ("classes.txt", "_darknet.labels") or base.endswith(".names")


def is_data_yaml(tree: Tree, name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml")) and (
        stem(name).lower() in ("data", "dataset") or b"names:" in tree.peek(name, MAX_YAML_BYTES)
    )


def read_layout(tree: Tree) -> Layout:
    layout = Layout({}, {image: split_from_path(image) for image in tree.images}, set())
    for name in filter(is_class_file, tree.files):
        with tree.reading(name):
            _set_classes(tree, layout, ClassList(name, _read_class_file(tree, name)))
    _apply_darknet_lists(tree, layout)
    configs = [name for name in tree.files if is_data_yaml(tree, name)]
    # Of several in one folder, data.yaml comes last and wins.
    by_folder = {posixpath.dirname(n): n for n in sorted(configs, key=lambda n: stem(n).lower() == "data")}
    for _, name in sorted(by_folder.items()):
        with tree.reading(name, expected="the layout of a YOLO data.yaml"):
            config = _read_yaml(tree, name)
            if "names" in config:
                _set_classes(tree, layout, ClassList(name, class_names(config), "kpt_shape" in config))
            _apply_yaml_splits(tree, name, config, layout)
    return layout


def _set_classes(tree: Tree, layout: Layout, classes: ClassList) -> None:
    folder = posixpath.dirname(classes.file)
    other = layout.class_lists.get(folder, classes)
    layout.class_lists[folder] = classes
    if clashes := [index for index, name in classes.names.items() if other.names.get(index, name) != name]:
        ours, theirs = classes.names[clashes[0]], other.names[clashes[0]]
        problem = f"calls class {clashes[0]} '{ours}', but {other.file} calls it '{theirs}'. Make them agree."
        # A name spelt another way is harmless; the same names in another order mix up the boxes.
        tree.report("classes_disagree", classes.file, problem, "error" if ours in other.names.values() else "warning")


def _read_class_file(tree: Tree, name: str) -> dict[int, str]:
    return dict(enumerate(class_name(line) for line in tree.lines(name) if line.strip()))


def parse_yaml(content: bytes) -> Any:
    try:
        # The base loader builds no objects, and keeps class names such as `no` and `007` as text.
        return YAML(typ="base", pure=True).load(content)
    except YAMLError as error:
        raise AnnotationError(f"is not valid UTF-8 YAML: {' '.join(str(error).split())}") from None


def _read_yaml(tree: Tree, name: str) -> dict[str, Any]:
    config = parse_yaml(tree.read(name, MAX_YAML_BYTES))
    if not isinstance(config, dict):
        raise AnnotationError("holds no keys. Give it `names`, and `train` and `val` if it has splits.")
    return config


def class_names(config: dict[str, Any]) -> dict[int, str]:
    names = config["names"]
    if not isinstance(names, list | dict):
        raise AnnotationError("`names` must be a list, or a map from index to name.")
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    parsed = {int(index): class_name(name) for index, name in pairs}
    if "nc" in config and int(config["nc"]) != len(parsed):
        raise AnnotationError(f"says nc: {config['nc']} but names {len(parsed)} classes. Make them agree.")
    return parsed


def _apply_yaml_splits(tree: Tree, name: str, config: dict[str, Any], layout: Layout) -> None:
    folder = posixpath.dirname(name)
    base = tree.locate(config["path"], folder) if config.get("path") else None
    members: dict[Split, set[str]] = {}
    for key, value in config.items():
        split = split_named(key) if key.lower() in (*SPLITS, "valid", "validation") else None
        if split is None:
            continue
        for reference in value if isinstance(value, list) else [value]:
            if reference not in _NULLS:
                found = _images_at(tree, name, reference, base if base in tree.folders else folder, split)
                members.setdefault(split, set()).update(found)
    if not any(members.values()):
        return
    scope = f"{folder}/" if folder else ""
    layout.images = {image: split for image, split in layout.images.items() if not image.startswith(scope)}
    _assign(tree, name, members, layout)


def _images_at(tree: Tree, config: str, reference: str, folder: str, split: Split) -> list[str]:
    found = tree.locate(reference, folder) if path_parts(reference) else folder
    # Re-anchoring `../test/images` must not land on another split's plain `images`.
    if found is None or split_from_path("/".join([*path_parts(reference)[-2:], ""])) not in (
        None,
        split_from_path(f"{found}/"),
    ):
        problem = f"its {split} split, '{reference}', is not in this folder. Correct the path, or remove the key."
        tree.report("missing_split", config, problem, "warning")
        return []
    if found in tree.files:
        return _listed_images(tree, found)
    return [image for image in tree.images if image.startswith(f"{found}/" if found else "")]


def _listed_images(tree: Tree, list_file: str) -> list[str]:
    images = []
    with tree.reading(list_file):
        known = set(tree.images)
        for line, reference in enumerate(tree.lines(list_file), 1):
            if not reference.strip():
                continue
            image = tree.locate(reference, posixpath.dirname(list_file))
            if image and image in known:
                images.append(image)
            else:
                problem = "lists an image that is not in this folder. Add the image, or correct the line."
                tree.report("missing_image", list_file, problem, line=line, record=reference)
    return images


def _apply_darknet_lists(tree: Tree, layout: Layout) -> None:
    """Darknet and CVAT put train.txt and valid.txt beside the class names."""
    for folder in {posixpath.dirname(name) for name in tree.files if is_class_file(name)}:
        lists = {
            split: name
            for word in ("train", "val", "valid", "validation", "test")
            if (name := tree.find(posixpath.join(folder, f"{word}.txt")))
            and (split := split_named(word))
            and not tree.images_with_stem(word)
        }
        if len(lists) > 1:  # CVAT writes a lone train.txt for data that was never split
            members = {split: set(_listed_images(tree, name)) for split, name in lists.items()}
            _assign(tree, next(iter(lists.values())), members, layout)


def _assign(tree: Tree, source: str, members: dict[Split, set[str]], layout: Layout) -> None:
    train, val = members.get("train", set()), members.get("val", set())
    if train and train == val and members.get("test", train) in (train, set()):
        layout.images |= dict.fromkeys(train)  # the usual way to say that there are no splits
        return
    if shared := sorted(train & (val | members.get("test", set()))):
        problem = f"puts {len(shared)} images, such as {shared[0]}, in train and in a held-out split. Choose one."
        tree.report("leakage", source, problem)
    for split in reversed(SPLITS):  # a test split that repeats val is no test split
        layout.images |= dict.fromkeys(members.get(split, ()), split)
        layout.listed |= members.get(split, set())
