"""A study whose trials are the jobs of a Hydra app."""

import ast
import hashlib
import inspect
import json
import logging
import math
import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hydra.core.plugins import Plugins
from omegaconf import OmegaConf

from pipeline.api.isolation import isolated
from pipeline.config.compose import compose
from pipeline.core.result import Result
from pipeline.core.settings.code import Code
from pipeline.core.used import is_users
from pipeline.errors import OccamError
from pipeline.learners.function import Function
from pipeline.learners.handles import Search
from pipeline.reports.terminal import answer_text
from pipeline.study.plan import Plan, make_plan
from pipeline.study.sweep import sweep
from pipeline.sweeper.job import Job
from pipeline.sweeper.search import AppSearch
from pipeline.sweeper.space import is_grid, listed, make_sampler, read_overrides

log = logging.getLogger(__name__)


def sweep_app(config: Any, context: Any, task: Callable[[Any], Any], words: Sequence[str]) -> None:
    """Runs, resumes or extends the study, and writes optimization_results.yaml."""
    try:
        with isolated():
            _sweep(config, context, task, words)
    except OccamError as failure:
        sys.exit(f"occam: {failure}")


def _sweep(config: Any, context: Any, task: Callable[[Any], Any], words: Sequence[str]) -> None:
    started, folder = time.time(), Path(config.hydra.sweep.dir).absolute()
    options: Any = OmegaConf.to_container(config.hydra.sweeper, resolve=True, enum_to_str=True)
    swept, fixed = read_overrides(
        [*(f"{k}={v}" for k, v in (options["params"] or {}).items()), *words]
    )
    sampler = make_sampler(options["sampler"], swept)
    if is_grid(options["sampler"]):
        options["n_trials"] = min(
            options["n_trials"], math.prod(len(listed(d)) for d in swept.values())
        )
    own = {key: word for key, word in fixed.items() if not key.lstrip("+~").startswith("hydra")}
    plan = _plan(config, task, options, [repr(swept), own])
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".occam-", dir=folder) as fits:
        job = Job(task, Search(plan.settings.seed, directions=plan.goal.directions), Path(fits))
        launcher = Plugins.instance().instantiate_launcher(
            config=config, hydra_context=context, task_function=job
        )
        search = AppSearch(config, options, swept, fixed, sampler, launcher, job)
        log.info("Study %s: %d trials", plan.name, plan.trials)
        result = sweep(replace(plan, search=search.waves), lambda _: None, started).result
    OmegaConf.save(OmegaConf.create(_results(result)), folder / "optimization_results.yaml")
    print(answer_text(result, plan.store))


def _asks(trial: Any) -> None:
    """Stands for the app in the settings: it asks for its params, and no worker calls it."""


def _plan(config: Any, task: Callable[[Any], Any], options: Mapping[str, Any], space: Any) -> Plan:
    """The app's name leads the study's, and a digest of its code and config follows."""
    seed = options["sampler"].get("seed") or 0
    values = {
        "objective": _asks,
        "trials": options["n_trials"],
        "sampler.wave": options["n_jobs"],
        "seed": seed,
    }
    values |= {key: options[key] for key in ("direction", "store", "pruner")}
    values |= {"tracking.uri": options["tracking_uri"], "tracking.optuna": options["storage"]}
    settings = compose(values=values)
    plain: Any = OmegaConf.to_container(config, enum_to_str=True)
    del plain["hydra"]
    sampler = {key: value for key, value in options["sampler"].items() if value is not None}
    variables = [os.environ.get(name) for name in re.findall(r"oc\.env:\s*(\w+)", str(plain))]
    facts = [_script(), plain, variables, space, sampler, options["custom_search_space"]]
    digest = hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:12]
    source = Code(digest, _asks, place=str(Path(sys.argv[0]).absolute()), files=_files(config))
    name = str(options["study_name"] or config.hydra.job.name)
    model = Function(
        build=f"{Path(sys.argv[0]).name}:{task.__name__}",
        app=name,
        source=source,
        by_size=settings.model.by_size,
    )
    return make_plan(replace(settings, model=model))


def _script() -> str:
    """The code that was started, its main block too."""
    return ast.unparse(ast.parse(inspect.getsource(sys.modules["__main__"])))


def _files(config: Any) -> tuple[str, ...]:
    """The app's modules so far, and its config files, which the launcher reads outside a trial."""
    modules = [vars(module).get("__file__") for module in [*sys.modules.values()] if module]
    sources = (Path(s.path) for s in config.hydra.runtime.config_sources if s.schema == "file")
    configs = [
        str(file)
        for source in sources
        for file in source.glob("*/**/*.yaml")
        if ".hydra" not in file.parts
    ]
    return tuple(file for file in (*modules, *configs) if isinstance(file, str) and is_users(file))


def _results(result: Result) -> dict[str, Any]:
    """As Hydra's Optuna sweeper writes them."""
    if not result.front:
        best = result.best
        return {"name": "optuna", "best_params": best.params, "best_value": best.metrics["E_val"]}
    count = len(result.goal.directions)
    solutions = [
        {"params": fit.params, "values": [fit.metrics[f"values_{i}"] for i in range(count)]}
        for fit in result.trials
        if fit.number in result.front
    ]
    return {"name": "optuna", "solutions": solutions}
