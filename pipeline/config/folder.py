"""Hydra's composition of our config files with the user's own."""

from collections.abc import Iterator
from dataclasses import fields
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# The public `compose` needs Hydra's global state, which the caller's own Hydra app may hold, and
# cannot put the user's folder before ours.
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipeline.errors import InputError, suggestion
from pipeline.settings.study import Settings

ROOT, OURS = "_root_", "_occam_"


def packaged() -> Path:
    return Path(str(files("pipeline.conf")))


class Folders:
    """The user's config folder, if there is one, in front of ours."""

    def __init__(self, own: str | Path | None, name: str) -> None:
        if own is None and Path(name).suffix in (".yaml", ".yml"):
            own, name = Path(name).parent, Path(name).name
        if own is None and not (packaged() / f"{name}.yaml").exists():
            raise InputError(f"--config-name {name} needs --config-dir, the folder that holds it.")
        self._own = None if own is None else Path(own).expanduser().resolve()
        if self._own and not self._own.is_dir():
            raise InputError(f"The config folder {own} does not exist. Check --config-dir.")
        self._name = name
        ours = packaged().glob("*/*.yaml")
        self._groups = {path.parent.name for path in ours} & {f.name for f in fields(Settings)}

    def options(self, group: str) -> list[str]:
        """The choices for a config group, or none if there is no such group."""
        folders = filter(None, (self._own, packaged() if group in self._groups else None))
        found = {path.stem for folder in folders for path in (folder / group).glob("*.yaml")}
        return sorted(found) if group.replace("-", "_").isidentifier() else []

    def load(self, choices: dict[str, str]) -> DictConfig:
        """The config with these options chosen for its groups."""
        if self._own is None:
            config = _load([], self._name, [f"{g}='{name}'" for g, name in choices.items()])
        else:
            config = self._amended(self._own, choices)
        del config["hydra"]
        return config

    def _amended(self, own: Path, choices: dict[str, str]) -> DictConfig:
        with TemporaryDirectory() as scratch:
            stem = self._name.removesuffix(".yaml").removesuffix(".yml")
            made = dict(self._rewritten(own, self._name, ()))
            made[ROOT] = {"defaults": [OURS, stem]}
            made[OURS] = OmegaConf.load(packaged() / "config.yaml")
            for name, content in made.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                OmegaConf.save(content, Path(scratch, f"{name}.yaml"))
            listed = self._groups | {
                group
                for content in made.values()
                for entry in content.get("defaults", ())
                if isinstance(entry, dict)
                for group in entry
            }
            words = [f"{'' if g in listed else '+'}{g}='{name}'" for g, name in choices.items()]
            config = _load([Path(scratch), own], ROOT, words)
        for group, name in config.hydra.runtime.choices.items():
            file = f"{group}/{name}.yaml"
            if group in self._groups and (own / file).exists() and (packaged() / file).exists():
                ours = _load([], "config", [f"{group}={name}"])
                for key in group, "space":
                    config[key] = OmegaConf.merge(ours[key], config.get(key, {}))
        return config

    def _rewritten(self, own: Path, name: str, above: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        """A file and those that it includes, made to come on top of our config.yaml."""
        stem = name.removesuffix(".yaml").removesuffix(".yml")
        file = own / (f"{name}.yaml" if stem == name else name)
        if not file.exists() and name != "config":
            known = [path.stem for path in own.glob("*.yaml")]
            near = suggestion(stem, known) if known else "Check --config-dir."
            raise InputError(f"There is no config file {file}. {near}")
        content: Any = OmegaConf.to_container(OmegaConf.load(file)) if file.exists() else {}
        if not isinstance(content, dict) or not isinstance(content.get("defaults", []), list):
            raise InputError(f"{file} must hold `key: value` lines, and `defaults` must be a list.")
        kept: list[Any] = []
        chosen = []
        plain = [key for key in content if key in self._groups and isinstance(content[key], str)]
        entries = [*content.get("defaults", []), *({key: content.pop(key)} for key in plain)]
        for group in sorted(self._groups):  # as --cfg prints them
            if isinstance(given := content.get(group), dict):
                named = [given.get(key) for key in ("kind", "name")]
                entries += [{group: option} for option in named if option in self.options(group)]
        for entry in entries:
            if isinstance(entry, dict):
                for key, option in entry.items():
                    group = key.removeprefix("override ").strip("/ ")
                    if group in self._groups:
                        self.check(group, str(option))
                        chosen.append({f"override {group}": option})
                    else:
                        kept.append({key: option})
            elif (included := str(entry).strip("/").removesuffix(".yaml")) not in (*above, stem):
                kept.append(included)
                if included != "_self_" and "/" not in included:
                    yield from self._rewritten(own, included, (*above, stem))
        last = [] if "_self_" in kept else ["_self_"]
        yield stem, content | {"defaults": kept + last + chosen}

    def check(self, group: str, option: str) -> None:
        if option not in (options := self.options(group)):
            fix = suggestion(option, options)
            if group == "data" and Path(option).suffix:
                fix = f"For a file, write data=table data.path={option} data.target=COLUMN."
            raise InputError(f"{group} cannot be {option!r}. {fix}")


def _load(folders: list[Path], name: str, overrides: list[str]) -> DictConfig:
    search = create_config_search_path(None)
    for folder in reversed([*folders, packaged()]):
        search.prepend("occam", f"file://{folder}")
    loader = ConfigLoaderImpl(search)
    config = loader.load_configuration(name, overrides, RunMode.RUN, from_shell=False)
    OmegaConf.set_struct(config, False)
    return config
