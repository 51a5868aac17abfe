"""What `history` says about the releases."""

from gapguard.report.history_result import Entry


def no_results(sha: str, is_latest: bool) -> str:
    return (
        f"{sha[:8]} has no latent BCE or F1: its data was committed without the results of `dvc repro gap_track`."
        + " Run that now, and commit." * is_latest
    )


def slide(best: Entry, latest: Entry, releases: int, max_f1_drop: float) -> str:
    return (
        f"F1 has slid from {best.f1:.3f} at {best.commit[:8]} to {latest.f1:.3f} over {releases} "
        f"releases, though none alone cost more than {max_f1_drop}."
    )


def steady_fall(releases: int) -> str:
    return f"Latent BCE has fallen in each of the last {releases} releases."
