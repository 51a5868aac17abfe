"""The versions that DVC holds now, which can be newer than those that the pipeline last saw."""

from pathlib import Path

from ruamel.yaml import YAML

from gapguard.params import PARAMS_FILE, load_params
from gapguard.tracking.lock import DataVersion, Lock, recorded_hash


def current_versions(project: Path, lock: Lock) -> dict[str, DataVersion]:
    data = load_params(project / PARAMS_FILE).data
    versions = lock.inputs()
    folders = {"real": data.real, "synthetic": data.synthetic}
    for role, path in ((role, Path(folder)) for role, folder in folders.items() if folder):
        pointer = project / f"{path}.dvc"
        if pointer.is_file() and (found := recorded_hash(YAML(typ="safe").load(pointer)["outs"][0])):
            versions[role] = DataVersion(path.as_posix(), found)
        elif output := lock.output(path):
            versions[role] = output
    return versions
