"""`audit` on its own: what a dataset has that the accepted data lacks, and the mended copy."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gapguard.audit.result import Audit
from gapguard.data.dataset import Dataset, training_samples
from gapguard.data.load import require_readable
from gapguard.errors import UsageError
from gapguard.files import require_empty, require_outside
from gapguard.workspace import Workspace


def audit_dataset(
    dataset: Dataset,
    real: Dataset,
    accepted: Sequence[Dataset],
    workspace: Workspace,
    out: Path | None,
    add_boxes: bool,
) -> Audit:
    if add_boxes and not out:
        raise UsageError("Boxes are added only to a mended copy. Name a folder for it with --repair.")
    if out:
        require_outside(out, [each.root for each in (dataset, real, *accepted)])
        require_empty(out)
    require_readable([dataset, real])
    from gapguard.audit.repair import write_repair
    from gapguard.audit.run import audit_labels
    from gapguard.audit.settling import settled
    from gapguard.training.evaluation import require_shared_classes

    require_shared_classes(real, [dataset])
    known = {sample.digest for each in accepted for sample in each.samples}
    judged = [sample for sample in dataset.samples if sample.digest not in known]
    judge = partial(audit_labels, real, training_samples(accepted), workspace=workspace)
    audit = judge(judged)
    if out is None:
        return audit
    blind = audit.result.outcome == "blind"
    if not blind and (repair := write_repair(dataset, settled(audit, judged, judge), out, add_boxes, workspace)):
        return replace(audit, result=replace(audit.result, repair=repair))
    why = "what cannot be seen is not mended" if blind else "no image can be mended"
    return replace(audit, result=replace(audit.result, reasons=[*audit.result.reasons, f"No copy was written: {why}."]))
