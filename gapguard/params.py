"""The `gapguard:` section of params.yaml as typed, frozen objects. docs/parameters.md explains each key."""

import difflib
import re
from collections.abc import Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from gapguard.errors import UsageError

PARAMS_FILE = Path("params.yaml")
RECIPE_KEYS = ("real_share", "real_finish", "weights")  # of `train`: how the data is mixed
ALWAYS_FROZEN = ("light", "cached")  # these engines train on stored feature maps

Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
Format = Literal[
    "yolo", "coco", "voc", "kitti", "unity", "replicator", "kubric", "labelme", "imagefolder", "ndjson", "images"
]
Method = Literal["rw-on-vw", "vw-on-rw", "noise-on-vw", "noise-on-rw", "mixup", "noise", "mfda"]


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from None
    return pattern


def _is_pattern(pattern: str) -> str:
    from pathspec import GitIgnoreSpec

    GitIgnoreSpec.from_lines([pattern])  # raises a ValueError that names it
    return pattern


def find_engine(name: str) -> EntryPoint:
    own = ("light", "cached", "ultralytics", "command")
    if name in own:
        return EntryPoint(name, f"gapguard.training.engines.{name}:{name.title()}Engine", "gapguard.engines")
    plugins = entry_points(group="gapguard.engines")
    if name not in plugins.names:
        raise ValueError(f"no such engine. Choose from {', '.join([*own, *sorted(plugins.names)])}, or install it")
    return plugins[name]


EngineName = Annotated[str, AfterValidator(lambda name: find_engine(name).name)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, values: Any) -> Any:
        if values is None:  # a heading with nothing under it
            return {}
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key).lower(), known, n=1)
                mend = f"Did you mean '{close[0]}'?" if close else f"The keys here are {', '.join(known)}."
                raise ValueError(f"unknown key '{key}'. {mend}")
        return values

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: Any, field: ValidationInfo) -> Any:
        # pydantic would read `true` as 1
        if isinstance(value, bool) and cls.model_fields[field.field_name or ""].annotation is not bool:
            raise ValueError("takes no true or false")
        return value


class SplitParams(Section):
    val: OpenShare = 0.25
    test: Share = 0.25
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _leave_training_images(self) -> "SplitParams":
        if self.val + self.test >= 1:
            raise ValueError("val and test leave no training images. Lower one of them.")
        return self


class DataParams(Section):
    real: str | None = "data/real"
    synthetic: str = "data/synthetic"
    format: Format | None = None
    classes: dict[str, str | None] = {}
    split: SplitParams = SplitParams()
    group_by: Annotated[str, AfterValidator(_compiles)] | None = None
    link_roots: tuple[str, ...] = ()
    ignore: tuple[Annotated[str, AfterValidator(_is_pattern)], ...] = ()


class Expectation(Section):
    table: Literal["datasets", "images", "boxes"]
    type: str
    kwargs: dict[str, Any] = {}
    severity: Literal["error", "warning"] = "error"


class ContractParams(Section):
    edge_tolerance_px: Annotated[float, Field(ge=0)] = 2.0
    warn_unlabelled_share: Share = 0.3
    max_unlabelled_share: Share = 0.9
    min_contrast: Annotated[float, Field(ge=0)] = 1.0
    duplicate_tolerance: PositiveFloat = 24.0
    expectations: tuple[Expectation, ...] = ()


class ModelParams(Section):
    backbone: str | None = None
    sha256: str | None = None
    imgsz: Annotated[int, Field(ge=64, multiple_of=32)] = 192
    window: Annotated[int, Field(ge=64, multiple_of=32)] | None = None
    sample: Annotated[int, Field(ge=40)] | None = 300
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"

    @property
    def input_side(self) -> int:
        """The longer side of what networks train on."""
        return min(self.window or self.imgsz, self.imgsz)


class MeasureParams(Section):
    image_size: Annotated[int, Field(ge=16)] = 128
    max_pairs: Annotated[int, Field(ge=100)] = 50_000
    network: str | None = None
    seed: NonNegativeInt = 0


class TrainParams(Section):
    engine: EngineName = "cached"
    steps: PositiveInt | None = None
    epochs: PositiveInt = 90
    batch: Annotated[int, Field(ge=2)] | None = None
    views: PositiveInt = 6
    real_share: Annotated[float, Field(ge=0, lt=1)] | Literal["auto"] | None = "auto"
    real_finish: Annotated[float, Field(ge=0, lt=1)] | Literal["auto"] = "auto"
    weights: dict[str, Annotated[float, Field(ge=0)]] = {}
    seed: NonNegativeInt = 0
    freeze: bool = True
    command: tuple[str, ...] = ()
    timeout_s: PositiveFloat = 21_600.0

    @model_validator(mode="after")
    def _thaw_only_what_can_learn(self) -> "TrainParams":
        if not self.freeze and self.engine in ALWAYS_FROZEN:
            raise ValueError(f"the {self.engine} engine cannot train the backbone. Set train.engine to ultralytics.")
        return self


class GateParams(Section):
    rule: Literal["trial", "paper"] = "trial"
    engine: EngineName | None = None
    max_f1_drop: OpenShare = 0.03
    trial_steps: PositiveInt = 300
    min_class_boxes: PositiveInt = 30
    seed: NonNegativeInt = 0


class MethodParams(Section):
    seed: NonNegativeInt = 0


class PatchParams(MethodParams):
    patches: PositiveInt = 2
    max_overlap: Share = 0.1


class VaeParams(Section):
    steps: PositiveInt = 1500
    latent_channels: PositiveInt = 16
    seed: NonNegativeInt = 0


class AugmentParams(Section):
    size: Annotated[int, Field(ge=64, multiple_of=8)] = 256
    rw_on_vw: PatchParams = Field(default=PatchParams(), alias="rw-on-vw")
    vw_on_rw: PatchParams = Field(default=PatchParams(), alias="vw-on-rw")
    noise_on_vw: PatchParams = Field(default=PatchParams(), alias="noise-on-vw")
    noise_on_rw: PatchParams = Field(default=PatchParams(), alias="noise-on-rw")
    mixup: MethodParams = MethodParams()
    noise: MethodParams = MethodParams()
    mfda: MethodParams = MethodParams()
    vae: VaeParams = VaeParams()


class StudyParams(Section):
    amounts: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (200,)
    steps: PositiveInt | None = 300
    seeds: PositiveInt = 3
    pipeline_seeds: PositiveInt = 1
    real_share: OpenShare | None = 0.5


class RecipeParams(Section):
    steps: PositiveInt = 300
    seeds: Annotated[int, Field(ge=2)] = 3


class DemoParams(Section):
    seed: NonNegativeInt = 0
    ship_types: Annotated[
        tuple[Literal["container", "tanker", "ferry", "tug", "sailboat"], ...], Field(min_length=1)
    ] = ("container", "tanker", "ferry")
    scale: tuple[OpenShare, OpenShare] = (0.2, 0.5)
    light: tuple[Share, Share] = (0.8, 1.0)
    sea_state: tuple[Share, Share] = (0.0, 0.3)


class CacheParams(Section):
    max_gb: PositiveFloat = 10.0


class ComputeParams(Section):
    engine: Literal["local", "ray"] = "local"


class TrackingParams(Section):
    experiment: Annotated[str, Field(min_length=1)] = "gapguard"


class Params(Section):
    """Every parameter. `Params()` gives the defaults; `load_params` reads a file."""

    version: Literal[1] = 1
    data: DataParams = DataParams()
    contract: ContractParams = ContractParams()
    model: ModelParams = ModelParams()
    measures: MeasureParams = MeasureParams()
    train: TrainParams = TrainParams()
    gate: GateParams = GateParams()
    recipe: RecipeParams = RecipeParams()
    augment: AugmentParams = AugmentParams()
    study: StudyParams = StudyParams()
    demo: DemoParams = DemoParams()
    cache: CacheParams = CacheParams()
    compute: ComputeParams = ComputeParams()
    tracking: TrackingParams = TrackingParams()


def load_params(path: Path | str | None = None, overrides: Sequence[str] = ()) -> Params:
    """Read `path` (default: ./params.yaml, if there is one) and apply `key=value` overrides."""
    if path is None and not PARAMS_FILE.exists():
        return parse_params(b"", "--set", overrides)
    path = Path(path or PARAMS_FILE)
    if not path.is_file():
        raise UsageError(f"There is no parameters file {path}. Check the path, or leave it out for the defaults.")
    return parse_params(path.read_bytes(), str(path), overrides)


def parse_params(content: bytes, name: str, overrides: Sequence[str] = ()) -> Params:
    document = _parse_yaml(content, name) or {}
    if not isinstance(document, dict):
        raise UsageError(f"{name} must hold keys and values, with gapguard's under `gapguard:`.")
    if "gapguard" not in document:
        for key in document:
            if difflib.get_close_matches(str(key).lower(), ["gapguard"], cutoff=0.85):
                raise UsageError(f"{name} has a section '{key}'. Did you mean 'gapguard'?")
    params = _validate(document.get("gapguard"), name)
    if not overrides:
        return params
    values = params.model_dump(by_alias=True)
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise UsageError(f"--set {override}: write it as key=value, such as model.imgsz=320.")
        *sections, leaf = key.strip().split(".")
        section = values
        for step in sections:
            section = section.setdefault(step, {})
            if not isinstance(section, dict):
                raise UsageError(f"--set {override}: '{step}' is a value, and has no keys under it.")
        section[leaf] = _parse_yaml(value.encode(), f"--set {override}")
    return _validate(values, "--set")


def has_section(content: bytes, name: str) -> bool:
    document = _parse_yaml(content, name)
    return isinstance(document, dict) and "gapguard" in document


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested parameters under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _parse_yaml(content: bytes, name: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(content)
    except (YAMLError, ValueError) as error:
        raise UsageError(f"{name} is not valid UTF-8 YAML. Fix it here:\n{error}") from None


def _validate(values: Any, name: str) -> Params:
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            steps = (str(step) for step in problem["loc"] if not re.match(r"constrained-|literal\[", str(step)))
            key = ".".join(["gapguard", *steps])  # without the names that pydantic gives a union's members
            found = "" if isinstance(problem["input"], dict) else f" (found {problem['input']!r})"
            lines.append(f"{name}: {key}: {problem['msg'].removeprefix('Value error, ')}{found}")
        raise UsageError("\n".join(lines)) from None
