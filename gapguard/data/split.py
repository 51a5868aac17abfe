"""A seeded split for real data that comes without one."""

from dataclasses import replace

from gapguard.data.dataset import Dataset, Split
from gapguard.data.duplicates import group_images, source_name
from gapguard.params import DataParams
from gapguard.progress import log
from gapguard.results import seed_from


def ensure_split(dataset: Dataset, params: DataParams, tolerance: float) -> Dataset:
    """Each group's split is a hash of its first name, so adding other images moves nothing."""
    if any(sample.named_split and not sample.split for sample in dataset.samples):
        # Real data is held out on a hint, as in `night_test`: training on it would be the graver mistake.
        return dataset.with_samples(replace(each, split=each.split or each.named_split) for each in dataset.samples)
    if not dataset.samples or any(sample.split for sample in dataset.samples):
        return dataset
    groups = group_images(dataset.samples, params.group_by, tolerance)
    names: dict[int, str] = {}
    for group, name in sorted(zip(groups, map(source_name, dataset.samples), strict=True)):
        names.setdefault(group, name)

    def split_of(group: int) -> Split:
        position = seed_from(params.split.seed, names[group]) % 10**6 / 10**6
        if position < params.split.test:
            return "test"
        return "val" if position < params.split.test + params.split.val else "train"

    dataset = dataset.with_samples(
        replace(sample, split=split_of(group)) for sample, group in zip(dataset.samples, groups, strict=True)
    )
    sizes = f"{len(dataset.split('train'))} train, {len(dataset.split('val'))} val"
    log.info(f"{dataset.name} has no splits; data.split makes {sizes} and {len(dataset.split('test'))} test images.")
    return dataset
