"""Pascal VOC XML: one file an image, with corners counted from 1 and both included."""

import posixpath
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from gapguard.data.dataset import Box
from gapguard.data.readers.listing import (
    Entry,
    Listing,
    class_name,
    complete_per_image_listing,
    limit_boxes,
    nearest_image,
    number,
    shapes_digest,
    upright,
)
from gapguard.data.tree import AnnotationError, Tree, path_parts, stem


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
            image = _find_image(tree, name, root.findtext("{*}filename") or "")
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
        raise AnnotationError("declares XML entities, which are never expanded. Remove them.", "xml_entity") from None
    except ParseError as error:
        raise AnnotationError(f"is not well-formed XML ({error}). Mend it there, or export it again.") from None
    if root.tag.rpartition("}")[2] != "annotation":
        raise AnnotationError("does not start with <annotation>. Export it as Pascal VOC.")
    return root


def _find_image(tree: Tree, annotation: str, stated: str) -> str | None:
    # The file's own name comes first: renaming a pair of files leaves <filename> stale.
    stated_name = (path_parts(stated) or [""])[-1]
    candidates = tree.images_with_stem(stem(annotation)) or tree.images_with_stem(stem(stated_name))
    named = [image for image in candidates if posixpath.basename(image) == stated_name]
    return nearest_image(named or candidates, annotation)


def _box(element: Element) -> Box:
    def corner(tag: str) -> float:
        text = element.findtext(f"{{*}}bndbox/{{*}}{tag}")
        if text is None:
            raise AnnotationError(f"has an <object> without <bndbox><{tag}>. Add it, or remove the object.")
        return number(text)

    xyxy = corner("xmin") - 1, corner("ymin") - 1, corner("xmax"), corner("ymax")
    attributes = {each.findtext("{*}name"): each.findtext("{*}value") for each in element.iterfind(".//{*}attribute")}
    difficult = (element.findtext("{*}difficult") or "").strip().lower() in ("1", "true")
    label = class_name(element.findtext("{*}name"))
    return Box(label, upright(xyxy, number(attributes.get("rotation") or 0)), crowd=difficult)
