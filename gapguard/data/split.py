"""Splits for real data that lacks them."""

from dataclasses import replace

from gapguard.data.dataset import Dataset, Split, in_content_order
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


def with_lessons(real: Dataset, params: DataParams, tolerance: float) -> Dataset:
    """For a model that needs real images: without labelled train images, two thirds of val's scenes stand in."""
    if real.labelled("train") or not (val := in_content_order(real.labelled("val"))):
        return real
    groups = group_images(val, params.group_by, tolerance)
    return real.with_samples(
        sample if group % 3 == 2 else replace(sample, split="train") for sample, group in zip(val, groups, strict=True)
    )
