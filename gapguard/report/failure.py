"""How a command or a stage ends on an error: a message and an exit code, not a traceback."""

import errno
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from gapguard.errors import GapguardError
from gapguard.process import unwinding_when_terminated
from gapguard.progress import show_notices
from gapguard.report.text import printable
from gapguard.results import to_json


@contextmanager
def ending_cleanly(as_json: bool = False) -> Iterator[None]:
    show_notices()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that a pipe cannot encode must not cost the result
    try:
        with unwinding_when_terminated():
            yield
    except Exception as error:
        if os.environ.get("GAPGUARD_DEBUG"):
            raise
        message = _describe(error)
        print("error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
        if as_json:
            print(to_json({"error": message}), end="")
        sys.exit(error.exit_code if isinstance(error, GapguardError) else GapguardError.exit_code)


def _is_a_full_disk(error: BaseException | None) -> bool:
    """Libraries wrap it in errors of their own. torch, SQLite and safetensors keep only some words."""
    if error is None:
        return False
    of_torch = "PytorchStreamWriter failed", "unexpected pos"
    words = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full", *of_torch)
    return any(each in str(error) for each in words) or _is_a_full_disk(error.__cause__ or error.__context__)


def _describe(error: Exception) -> str:
    if isinstance(error, GapguardError):
        return str(error)
    if _is_a_full_disk(error):
        from gapguard.cache import cache_home

        places = getattr(error, "filename", None) or f"this folder, {tempfile.gettempdir()} or {cache_home()}"
        return f"The disk is full, at {places}. Make room, and run this again."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'A file'}: {error.strerror}. Fix that, and run this again."
    return f"{type(error).__name__}: {error}\nThis is a fault in gapguard. GAPGUARD_DEBUG=1 shows where."
