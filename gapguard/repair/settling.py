"""The mends are audited in their turn, so that the gate does not block the copy for its labels again."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from gapguard.audit.mending import as_mended
from gapguard.audit.result import Audit, Mend
from gapguard.data.dataset import Sample

_ROUNDS = 3


def settled(audit: Audit, judged: Sequence[Sample], judge: Callable[[Sequence[Sample]], Audit]) -> Audit:
    """The audit with the mends, and the faults, of every round."""
    given, mends, faults = {sample.file: sample for sample in judged}, dict(audit.mends), list(audit.summary.faults)
    for _ in range(_ROUNDS if mends else 0):
        kept = as_mended(judged, mends)
        again = judge(kept)
        further = again.mends if again.summary.brings_faults else _remnants(again, kept, mends)
        if not further:
            break
        mends |= {file: replace(mend, before=given[file]) for file, mend in further.items()}
        faults += again.summary.faults
    return replace(audit, summary=replace(audit.summary, faults=faults), mends=mends)


def _remnants(again: Audit, kept: Sequence[Sample], mends: Mapping[str, Mend]) -> dict[str, Mend]:
    """Where most of a source has boxes on nothing, and nothing can be seen in the rest, the rest is no better."""
    lost = Counter(mend.before.source for mend in mends.values() if mend.why == "hidden")
    doubtful = {each.name for each in again.summary.sources if each.blind_because and lost[each.name] > each.images}
    return {each.file: Mend(each, each, None, "hidden", []) for each in kept if each.source in doubtful}
