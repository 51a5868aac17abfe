"""Pascal VOC XML: one file an image, with corners counted from 1 and both included."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element, ParseError
from xml.parsers import expat
from xml.sax.saxutils import escape

from defusedxml import DefusedXmlException, ElementTree

from gapguard.data.dataset import Box
from gapguard.data.formats import editing
from gapguard.data.formats.editing import Shift, UnwritableError, restated
from gapguard.data.formats.listing import (
    Corners,
    Entry,
    Listing,
    class_name,
    complete_per_image_listing,
    image_of,
    is_marked_to_ignore,
    limit_boxes,
    number,
    shapes_digest,
    upright,
)
from gapguard.data.tree import AnnotationError, Tree, stem

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_START_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")


def recognises(tree: Tree) -> bool:
    return any(_is_annotation(tree, name) for name in tree.ending(".xml"))


def _is_annotation(tree: Tree, name: str) -> bool:
    return bool(tree.images_with_stem(stem(name))) or any(
        tag in tree.peek(name) for tag in (b"<annotation>", b"<annotation ")
    )


def read(tree: Tree) -> Listing:
    listing = Listing()
    for name in tree.ending(".xml"):
        if not _is_annotation(tree, name):
            continue
        with tree.reading(name, expected="the Pascal VOC format"):
            root = _parse(tree.read(name))
            image = image_of(tree, name, root.findtext("{*}filename") or "")
            if image is None:
                listing.orphans.append(name)
                continue
            objects = root.findall("{*}object")
            limit_boxes(len(objects))
            width, height = (number(root.findtext(f"{{*}}size/{{*}}{side}") or 0) for side in ("width", "height"))
            shapes = shapes_digest("".join(each.itertext()).split() for each in root.iterfind(".//{*}polygon"))
            boxes = list(map(_box, objects))
            listing.entries.append(Entry(image, name, boxes, stated_size=(width, height), shapes=shapes))
    return complete_per_image_listing(tree, listing)


def _parse(content: bytes) -> Element:
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise AnnotationError(
            "declares XML entities, which are never expanded. Write them out in full.", "xml_entity"
        ) from None
    except ParseError as error:
        raise AnnotationError(f"is not well-formed XML ({error}). Fix it there, or export it again.") from None
    if root.tag.rpartition("}")[2] != "annotation":
        raise AnnotationError("does not start with <annotation>. Export it as Pascal VOC.")
    return root


def _box(element: Element) -> Box:
    def corner(tag: str) -> float:
        text = element.findtext(f"{{*}}bndbox/{{*}}{tag}")
        if text is None:
            raise AnnotationError(f"has an <object> without <bndbox><{tag}>. Add it.")
        return number(text)

    xyxy = corner("xmin") - 1, corner("ymin") - 1, corner("xmax"), corner("ymax")
    ignored = is_marked_to_ignore({each.tag.rpartition("}")[2]: each.text for each in element}, _attributes(element))
    return Box(class_name(element.findtext("{*}name")), upright(xyxy, _rotation(element)), crowd=ignored)


def _attributes(element: Element) -> dict[str | None, str | None]:
    return {each.findtext("{*}name"): each.findtext("{*}value") for each in element.iterfind(".//{*}attribute")}


def _rotation(element: Element) -> float:
    return number(_attributes(element).get("rotation") or 0)


class _Span(NamedTuple):
    """Of an element's bytes: with its tags, and between them."""

    whole: slice
    inner: slice


def _spans(content: bytes) -> dict[tuple[str | int, ...], _Span]:
    """By the path below the root, in which an <object> is its number. An XML writer would spell the rest anew."""
    parser, spans = expat.ParserCreate(), dict[tuple[str | int, ...], _Span]()
    opened: list[tuple[str | int, int]] = []
    objects = iter(range(len(content)))

    def start(tag: str, _: object) -> None:
        tag = tag.rpartition(":")[2]
        opened.append((next(objects) if len(opened) == 1 and tag == "object" else tag, parser.CurrentByteIndex))

    def end(_: str) -> None:
        path, first, last = tuple(step for step, _ in opened[1:]), opened.pop()[1], parser.CurrentByteIndex
        if tag := _START_TAG.match(content, first):
            spans.setdefault(path, _Span(slice(first, content.find(b">", last) + 1), slice(tag.end(), last)))

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.Parse(content, True)
    return spans


def _text(value: str) -> bytes:
    return escape(value).encode("ascii", "xmlcharrefreplace")


def _from_one(corners: Corners) -> Corners:
    return corners[0] + 1, corners[1] + 1, *corners[2:]


class Editor(editing.Editor):
    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self._open(tree.read(self.name))

    def _open(self, content: bytes) -> None:
        self._objects = _parse(content).findall("{*}object")  # which also refuses entities
        self._content, self._spans = content, _spans(content)
        self._edits: list[tuple[slice, bytes]] = []

    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        if _rotation(self._objects[index]):
            raise UnwritableError("it has a rotated box")
        for side, value in zip(_SIDES, _from_one(shift.new), strict=True):
            old = self._objects[index].findtext(f"{{*}}bndbox/{{*}}{side}") or ""
            if (new := restated(old, value)) != old:
                self._edits.append((self._spans[index, "bndbox", side].inner, _text(old.replace(old.strip(), new))))

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        self._edits.append((self._spans[index, "name"].inner, _text(names[0])))

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        box = "".join(f"<{side}>{at:.0f}</{side}>" for side, at in zip(_SIDES, _from_one(corners), strict=True))
        self._append(
            b"<object><name>%b</name><difficult>0</difficult><bndbox>%b</bndbox></object>"
            % (_text(names[0]), box.encode())
        )

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        theirs = (source._content[source._spans[index,].whole] for index in range(len(source._objects)))
        self._edits += [(self._spans[index,].whole, next(theirs, b"")) for index in range(len(self._objects))]
        for element in theirs:
            self._append(element)
        self._open(self.contents()[self.name])

    def _append(self, element: bytes) -> None:
        end = self._spans[()].inner.stop
        self._edits.append((slice(end, end), element))

    def contents(self) -> dict[str, bytes]:
        parts, position = [], 0
        for span, new in sorted(self._edits, key=lambda edit: edit[0].start):
            parts += [self._content[position : span.start], new]
            position = span.stop
        return {self.name: b"".join([*parts, self._content[position:]])}
