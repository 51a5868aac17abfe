"""Errors that a user can mend. Each carries its exit code."""


class GapguardError(Exception):
    """The base of every error that gapguard raises on purpose."""

    exit_code = 3


class UsageError(GapguardError):
    """A wrong argument or parameter, or no dataset to read."""

    exit_code = 2


class ExportError(UsageError):
    """These settings give no detector to take away."""


class BadDataError(GapguardError):
    """A dataset holds files that cannot be used as they are."""

    exit_code = 1


class DownloadError(GapguardError):
    """Pretrained weights could not be fetched."""


class RepairError(BadDataError):
    """A mended copy was asked for, and could not be written."""

    exit_code = 4
