"""Writing a changed JSON value over its old text, so that all that did not change keeps its bytes."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

REMOVED: Any = object()  # in the place of a list's item, so that the items after it keep their partners

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[\s,:\ufeff]*")


class _Member(NamedTuple):
    key: Any  # its index, in a list
    start: int
    value_start: int
    end: int


def rewritten(text: str, value: Any) -> str:
    start = _after_gap(text, 0)
    old, end = _DECODER.raw_decode(text, start)
    return text[:start] + _spelt(text[start:end], old, value) + text[end:]


def _spelt(text: str, old: Any, new: Any) -> str:
    if old is new or old == new:
        return text
    if not (old and isinstance(old, dict | list) and type(old) is type(new)):
        return _fresh(new)
    members = list(_members(text))
    olds, news = (each if isinstance(each, dict) else dict(enumerate(each)) for each in (old, new))
    parts = [
        text[each.start : each.value_start] + _spelt(text[each.value_start : each.end], olds[each.key], news[each.key])
        for each in members
        if news.get(each.key, REMOVED) is not REMOVED
    ]
    parts += [
        f"{_fresh(key)}: {_fresh(item)}" if isinstance(new, dict) else _fresh(item)
        for key, item in news.items()
        if key not in olds and item is not REMOVED
    ]
    commas = [text[first.end : second.start] for first, second in pairwise(members)] or [", "]
    commas += commas[-1:] * len(parts)
    joined = "".join(comma + part for comma, part in zip(["", *commas], parts, strict=False))
    return text[: members[0].start] + joined + text[members[-1].end :]


def _members(text: str) -> Iterator[_Member]:
    index, start = 0, _after_gap(text, 1)
    while start < len(text) - 1:
        key, after_key = _DECODER.raw_decode(text, start) if text[0] == "{" else (index, start)
        value_start = _after_gap(text, after_key)
        _, end = _DECODER.raw_decode(text, value_start)
        yield _Member(key, start, value_start, end)
        index, start = index + 1, _after_gap(text, end)


def _after_gap(text: str, position: int) -> int:
    return gap.end() if (gap := _GAP.match(text, position)) else position


def _fresh(value: Any) -> str:
    return json.dumps([each for each in value if each is not REMOVED] if isinstance(value, list) else value)
