"""`audit` on its own: what a dataset has that the accepted data lacks, and the mended copy."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gapguard.audit.result import Audit, Mend
from gapguard.data.dataset import Dataset, Sample, training_samples
from gapguard.data.load import require_readable
from gapguard.errors import BadDataError, RepairError, UsageError
from gapguard.files import require_empty, require_outside
from gapguard.report.audit_text import audit_result, could_hide
from gapguard.report.results import AuditResult
from gapguard.workspace import Workspace


def audit_dataset(
    dataset: Dataset,
    real: Dataset,
    accepted: Sequence[Dataset],
    workspace: Workspace,
    out: Path | None,
    add_boxes: bool,
) -> tuple[AuditResult, dict[str, Mend]]:
    """Also the mends, by file, for a page to draw."""
    if add_boxes and not out:
        raise UsageError("Boxes are added only to a repaired copy. Name a folder for it with --repair.")
    if out:
        require_outside(out, [each.root for each in (dataset, real, *accepted)])
        require_empty(out)
    from gapguard.audit.run import audit_frames, audit_labels
    from gapguard.audit.unseen import with_unseen_frames
    from gapguard.repair.copy import write_repair
    from gapguard.repair.settling import settled
    from gapguard.training.evaluation import require_shared_classes

    try:
        require_readable([dataset, real])
        require_shared_classes(real, [dataset])
    except BadDataError as error:
        raise RepairError(f"{error}\nNo copy was written.") if out else error from None
    known = {sample.digest for each in accepted for sample in each.samples}
    judged = [sample for sample in dataset.samples if sample.digest not in known]
    trusted = training_samples(accepted)

    def judge(frames: Sequence[Sample]) -> Audit:
        audit = audit_labels(real, trusted, frames, workspace)
        if not out:
            return audit
        return with_unseen_frames(
            audit, frames, lambda some: audit_frames(real, trusted, some, workspace)[0], workspace.cutter
        )

    audit, repair = judge(judged), None
    if out and audit.mends:
        repair = write_repair(dataset, settled(audit, judged, judge), out, add_boxes, workspace.params.data)
    summary, result = audit.summary, audit_result(audit.summary, repair, was_to_repair=out is not None)
    if summary.smallest_fault and any(each.seen < each.images for each in summary.sources):
        result = replace(result, reasons=[*result.reasons, could_hide(summary.smallest_fault)])
    return result, audit.mends
