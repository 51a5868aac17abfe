"""How a command or a stage ends on an error: a message and an exit code, not a traceback."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gapguard.errors import GapguardError
from gapguard.progress import show_notices
from gapguard.report.text import printable
from gapguard.results import to_json


@contextmanager
def ending_cleanly(as_json: bool = False) -> Iterator[None]:
    show_notices()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that a pipe cannot encode must not cost the result
    try:
        yield
    except Exception as error:
        if os.environ.get("GAPGUARD_DEBUG"):
            raise
        message = _describe(error)
        print("error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
        if as_json:
            print(to_json({"error": message}), end="")
        sys.exit(error.exit_code if isinstance(error, GapguardError) else GapguardError.exit_code)


def _describe(error: Exception) -> str:
    if isinstance(error, GapguardError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'A file'}: {error.strerror}. Mend that, and run this again."
    return f"{type(error).__name__}: {error}\nThis is a fault in gapguard. GAPGUARD_DEBUG=1 shows where."
