"""Config files. Hydra composes Occam's, and the user's are merged on top."""

import posixpath
import re
import warnings
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import OmegaConf

from pipeline.config import PACKAGED
from pipeline.config.targets import TARGET, names_code
from pipeline.core.settings.check import flatten, nest
from pipeline.core.settings.code import CODE_KEYS
from pipeline.errors import InputError, suggestion

SUFFIXES = (".yaml", ".yml")
_DEFAULTS = OmegaConf.load(PACKAGED / "config.yaml").defaults
GROUPS = {group: entry[group] for entry in _DEFAULTS if entry != "_self_" for group in entry}
OPTUNA_WAVE = 4  # for an objective without a space: wider ones search worse than Optuna
_hydra_lock = Lock()


@cache
def compose_packaged(name: str, *overrides: str) -> Any:
    """One of Occam's configs. Hydra's state is global, so the caller's is set aside meanwhile."""
    with (
        _hydra_lock,
        patch.object(GlobalHydra.instance(), "hydra", None),
        patch.object(VersionBase.instance(), "version_base"),
        patch.object(JobRuntime(), "conf", OmegaConf.create()),
        patch.object(OmegaConf, "register_new_resolver"),  # which Hydra 1.3 calls
        patch.object(OmegaConf, "register_resolver"),
        warnings.catch_warnings(action="ignore"),  # 1.3 wants version_base, and 1.4 deprecates it
    ):
        hydra.initialize_config_dir(str(PACKAGED), version_base="1.3")
        return OmegaConf.to_container(hydra.compose(name, list(overrides)))


class Config:
    """The user's config file and its folder, if there are any, on top of Occam's."""

    def __init__(self, folder: str | Path | None, name: str) -> None:
        if folder is None and name.endswith(SUFFIXES):
            folder, name = Path(name).parent, Path(name).name
        if folder is None and name != "config":
            raise InputError(f"--config-name {name} needs --config-dir, the folder that holds it.")
        self._folder = PACKAGED if folder is None else Path(folder).expanduser().resolve()
        if not self._folder.is_dir():
            raise InputError(f"The config folder {folder} does not exist. Check --config-dir.")
        self._name = name

    def options(self, group: str) -> list[str]:
        """The choices for a config group, or none if there is no such group."""
        folders = {self._folder, PACKAGED} if group in GROUPS else {self._folder} - {PACKAGED}
        found = {path.stem for folder in folders for path in (folder / group).glob("*.yaml")}
        return sorted(found) if group.replace("-", "_").isidentifier() else []

    def load(self, overrides: Mapping[str, str], assigned: Mapping[str, Any]) -> Any:
        """The merged config. `overrides` choose options of groups, whatever the files choose."""
        self._overrides = overrides
        self._choices: dict[str, str] = {}
        self._bases: dict[str, str] = {}  # the option of Occam's that each choice starts from
        top = list(self._read(self._name))
        for group in [group for group in overrides if group not in GROUPS | self._choices]:
            top += self._option(group, overrides[group])
        given = dict(chain(*map(flatten, top), assigned.items()))
        chosen = _with_objective(self._choices | dict(overrides), given)
        options: list[Any] = []
        for group, default in GROUPS.items():
            options += self._option(group, chosen.get(group, default))
        given = dict(chain(*map(flatten, options))) | given
        self._bases |= {group: "custom" for group in CODE_KEYS if given.get(f"{group}.{TARGET}")}
        words = [f"{g}={self._bases[g]}" if g in self._bases else f"~{g}" for g in GROUPS]
        config = OmegaConf.merge(compose_packaged("config", *words), *options, *top)
        if self._bases.get("model") == "function" and self._bases.get("sampler") == "tpe":
            own = [key for key in given if key.startswith("space") or key == "sampler.wave"]
            config.sampler.wave = config.sampler.wave if own else OPTUNA_WAVE
        for key, value in assigned.items():
            OmegaConf.update(config, key, value, merge=False)
        return config

    def _option(self, group: str, option: str, parents: tuple[str, ...] = ()) -> Iterator[Any]:
        if group in CODE_KEYS and names_code(option):
            named = {group: {CODE_KEYS[group]: option}}
            return chain(self._option(group, "custom", parents), [named])
        if option not in (options := self.options(group)):
            fix = suggestion(option, options) if options else f"There is no folder {group}/."
            if group == "data" and Path(option).suffix:
                fix = f"For a file, write data=table data.path={option} data.target=COLUMN."
            raise InputError(f"{group} cannot be {option!r}. {fix}")
        return self._read(f"{group}/{option}", parents)

    def _read(self, name: str, parents: tuple[str, ...] = ()) -> Iterator[Any]:
        """The values of one of the user's files and of those under its `defaults`, in order."""
        name += "" if name.endswith(SUFFIXES) else ".yaml"
        file, group = self._folder / name, posixpath.dirname(name)
        if group in GROUPS and parents and posixpath.dirname(parents[-1]) != group:
            raise InputError(f"In the defaults of {parents[-1]}, write `{group}: {file.stem}`.")
        amends = group in ("", *GROUPS) and (PACKAGED / name).exists()
        if amends and group:
            self._bases[group] = file.stem
        if name in parents or self._folder == PACKAGED or (amends and not file.exists()):
            return
        values, defaults = _load(file, group)
        if group in GROUPS and not all(isinstance(entry, str) for entry in defaults):
            raise InputError(f"The defaults of {file} may list only other files of {group}/.")
        choices = {} if group in GROUPS else self._choices_in(values)
        parents += (name,)
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            if entry == "_self_":
                yield values
            elif not isinstance(entry, dict):
                yield from self._read(posixpath.join(group, str(entry)).lstrip("/"), parents)
            else:
                for key, option in entry.items():
                    if (key := str(key).removeprefix("override ").strip("/ ")) in GROUPS:
                        choices[key] = str(option)  # read once every choice is known
                    elif option := self._overrides.get(key, option):
                        self._choices[key] = option
                        yield from self._option(key, str(option), parents)
        self._choices |= choices

    def _choices_in(self, values: dict[str, Any]) -> dict[str, str]:
        """`data: sine` chooses an option, and so does the `kind` or `name` that --cfg prints."""
        choices: dict[str, Any] = {}
        if not isinstance(values.get("objective", {}), dict):
            values["objective"] = {TARGET: values["objective"]}
        for group in values.keys() & GROUPS:
            if isinstance(given := values[group], str):
                choices[group] = values.pop(group)
            elif isinstance(given, dict):
                option = "custom" if TARGET in given else given.get("name", given.get("kind"))
                if option not in self.options(group):
                    continue
                choices[group] = option
                if self._overrides.get(group, option) != option:
                    del values[group]  # these keys belong to the option that was overridden
        return choices


def _with_objective(chosen: dict[str, str], given: Mapping[str, Any]) -> dict[str, str]:
    """An objective is the model `function`, and has no data unless some is given."""
    named = given.get(f"objective.{TARGET}")
    chosen = {"model": "function"} | chosen if named else chosen
    if named and (chosen["model"] != "function" or f"model.{TARGET}" in given):
        raise InputError(
            f"objective={named} trains its own model, so it cannot go with another model=. "
            "Drop the model, or add objective=null."
        )
    has_data = any(key.startswith("data.") for key in given)
    return chosen if has_data or chosen.get("model") != "function" else {"data": "none"} | chosen


def _load(file: Path, group: str) -> tuple[dict[str, Any], list[Any]]:
    """A file's values, under its group or the key in its `# @package` line, and its defaults."""
    if not file.is_file():
        known = [path.stem for path in file.parent.glob("*.yaml")]
        near = suggestion(file.stem, known) if known else "Check --config-dir."
        raise InputError(f"There is no config file {file}. {near}")
    values: Any = OmegaConf.to_container(OmegaConf.load(file))
    if not isinstance(values, dict) or not isinstance(defaults := values.pop("defaults", []), list):
        raise InputError(f"{file} must hold `key: value` lines, and `defaults` must be a list.")
    header = re.search(r"^#\s*@package\s+(\S+)", file.read_text(encoding="utf-8"), re.M)
    package = header[1].removeprefix("_global_").strip(".") if header else group.replace("/", ".")
    return nest({package: values}) if package else values, defaults
