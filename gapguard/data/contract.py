"""Running the contract with Great Expectations, and turning what fails into findings."""

import operator
import shutil
import tempfile
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gapguard.cache import Cache
from gapguard.data.dataset import SPLITS, Dataset
from gapguard.data.findings import Finding, errors, name_some
from gapguard.data.rules import Rule, contract_rules
from gapguard.errors import UsageError
from gapguard.files import new_folder
from gapguard.params import ContractParams

_COMPARISONS = {"==": operator.eq, ">=": operator.ge}
# Data Docs writes some values into its pages unescaped, so it is only ever given look-alikes of these.
_HARMLESS = str.maketrans({"<": "\uff1c", ">": "\uff1e", '"': "\uff02"})
_MOST_IN_DATA_DOCS = 1000  # values that break one rule
_SITE_MARK = ".gapguard-data-docs"


@dataclass(frozen=True)
class Validation:
    format: str
    images: int
    boxes: int  # as the files hold them, with crowd regions and repeats
    classes: tuple[str, ...]
    splits: dict[str, int]
    digest: str
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return not errors(self.findings)


def validate_dataset(
    dataset: Dataset, real: Dataset | None, params: ContractParams, cache: Cache, docs: Path | None = None
) -> Validation:
    """Alone, a dataset is held to its own val and test splits; with `real`, to that one's, and its classes."""
    datasets = [real, dataset] if real else [dataset]
    needs_labels = real is not None or dataset.format != "images"
    return Validation(
        format=dataset.format,
        images=len(dataset),
        boxes=sum(len(sample.boxes_as_written) for sample in dataset.samples),
        classes=dataset.classes,
        splits={split: len(dataset.split(split)) for split in SPLITS if dataset.split(split)},
        digest=dataset.digest,
        findings=check_contract(datasets, real or dataset, params, cache, needs_labels, docs),
    )


def check_contract(
    datasets: Sequence[Dataset],
    real: Dataset,
    params: ContractParams,
    cache: Cache,
    needs_labels: bool = True,
    docs: Path | None = None,
    apart: Set[str] = frozenset(),
) -> list[Finding]:
    """The readers' findings, then the suite's. The files in `apart` get findings of their own."""
    from gapguard.data.tables import build_tables

    findings = [finding for dataset in datasets for finding in dataset.findings]
    rules = contract_rules(params, real.classes, needs_labels)
    with tempfile.TemporaryDirectory(prefix="gapguard-") as site:
        context = _context(site if docs else None)
        source = context.data_sources.add_pandas("gapguard")
        for name, table in build_tables(datasets, real, params, cache):
            if not table.rows.empty:
                batch = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)
                findings += _run_suite(context, batch, table, [rule for rule in rules if rule.table == name], apart)
        if docs:
            context.build_data_docs()
            _publish(Path(site), docs)
        context.data_sources.delete(source.name)  # the context outlives this call, and would keep the tables
    return findings


def _context(site: str | None) -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types.base import DataContextConfig, InMemoryStoreBackendDefaults

    local_site = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": site},
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        data_docs_sites={"contract": local_site} if site else {},
        analytics_enabled=False,
        progress_bars={"globally": False},
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _harmless(value: Any) -> Any:
    return value.translate(_HARMLESS) if isinstance(value, str) else value


def _expectation(rule: Rule, number: int) -> Any:
    from great_expectations.expectations.registry import get_expectation_impl
    from great_expectations.expectations.row_conditions import Column

    kwargs = dict(rule.kwargs)
    if isinstance(kwargs.get("value_set"), list):
        kwargs["value_set"] = list(map(_harmless, kwargs["value_set"]))
    if rule.only_where:
        column, comparison, value = rule.only_where
        kwargs["row_condition"] = _COMPARISONS[comparison](Column(column), value)
    severity = "critical" if rule.severity == "error" else "warning"
    try:
        return get_expectation_impl(rule.expectation)(**kwargs, severity=severity, meta={"rule": number})
    except Exception as error:  # an unknown name and wrong arguments raise unrelated types
        raise UsageError(f"contract.expectations: {rule.expectation} cannot be built: {error}") from None


def _run_suite(context: Any, batch: Any, table: Any, rules: Sequence[Rule], apart: Set[str]) -> list[Finding]:
    import great_expectations as gx

    expectations = [_expectation(rule, number) for number, rule in enumerate(rules)]
    suite = context.suites.add(gx.ExpectationSuite(batch.name, expectations=expectations))
    definition = context.validation_definitions.add(gx.ValidationDefinition(name=batch.name, data=batch, suite=suite))
    shown, texts = table.rows, {}
    for name in shown.select_dtypes(exclude=["number", "bool"]):
        if any(_harmless(each) != each for each in set(shown[name])):
            texts[name] = shown[name].map(cache(_harmless))
    detail = {"result_format": "COMPLETE", "partial_unexpected_count": _MOST_IN_DATA_DOCS}
    outcome = definition.run(batch_parameters={"dataframe": shown.assign(**texts)}, result_format=detail)
    failed = {result.expectation_config.meta["rule"]: result for result in outcome.results if not result.success}
    return [each for number in sorted(failed) for each in _findings(rules[number], failed[number], table, apart)]


def _findings(rule: Rule, result: Any, table: Any, apart: Set[str]) -> list[Finding]:
    if not result.result:
        columns = ", ".join(table.rows.columns)
        raise UsageError(f"contract.expectations: {rule.expectation} cannot run on {rule.table}, which has {columns}.")
    # `unexpected_list` stops at 200; the index list is whole.
    rows = table.rows.loc[result.result.get("unexpected_index_list") or []]
    if rows.empty:  # a rule about a whole column, such as its mean
        observed = result.result.get("observed_value")
        files = tuple(table.rows["dataset" if "dataset" in rows else "file"].unique())
        message = f"{rule.problem}: found {observed}. {rule.mend}"
        return [Finding(rule.code, rule.severity, message, files, settings=rule.settings)]
    is_apart = rows["image" if "image" in rows else "file"].isin(apart)
    return [_finding(rule, some, table) for some in (rows[is_apart], rows[~is_apart]) if not some.empty]


def _finding(rule: Rule, rows: Any, table: Any) -> Finding:
    about, columns = list(map(table.about, rows.index)), list(rows.columns)
    places = (
        rule.place.format(place=place, **dict(zip(columns, row, strict=True)))
        for (place, _), row in zip(about, rows.itertuples(index=False, name=None), strict=True)
    )
    count = "" if rule.table == "datasets" else f" ({len(rows):,})"
    message = f"{rule.problem}{count}: {name_some(places, rule.named)}. {rule.mend}"
    faults = tuple((file, fault) for file, (_, fault) in zip(rows["file"], about, strict=True) if fault)
    return Finding(rule.code, rule.severity, message, tuple(rows["file"].unique()), faults, settings=rule.settings)


def _publish(site: Path, docs: Path) -> None:
    if (docs / _SITE_MARK).exists():  # only an earlier site of ours is replaced
        shutil.rmtree(docs)
    with new_folder(docs) as folder:
        shutil.copytree(site, folder, dirs_exist_ok=True)
        (folder / _SITE_MARK).touch()
