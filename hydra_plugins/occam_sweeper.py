"""`hydra/sweeper=occam`. Every Hydra program imports this file, so it does next to nothing."""

from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper

SWEEPER = {
    "defaults": [{"sampler": "tpe"}],
    "_target_": f"{__name__}.OccamSweeper",
    "_recursive_": False,
    # As in Hydra's Optuna sweeper:
    "direction": "minimize",
    "n_trials": 20,
    "n_jobs": 2,
    "max_failure_rate": 0.0,
    **dict.fromkeys(("storage", "study_name", "params", "custom_search_space")),
    # Occam's own:
    "store": "mlruns",
    "tracking_uri": None,
    "pruner": "quantile",
}
EVOLUTION = """population_size mutation_prob mutation crossover crossover_prob swapping_prob
    constraints_func"""
FALLBACK = "independent_sampler warn_independent_sampling"
TPE = """consider_prior prior_weight consider_magic_clip consider_endpoints n_startup_trials
    n_ei_candidates group warn_independent_sampling constraints_func"""
CMA = f"""x0 sigma0 n_startup_trials consider_pruned_trials restart_strategy popsize inc_popsize
    use_separable_cma with_margin lr_adapt source_trials {FALLBACK}"""
# Each sampler's class and keys. A key that is left at null takes Optuna's default.
SAMPLERS = {
    "tpe": ("TPE", TPE),
    "random": ("Random", ""),
    "grid": ("Grid", ""),
    "cmaes": ("CmaEs", CMA),
    "nsgaii": ("NSGAII", EVOLUTION),
    "nsgaiii": ("NSGAIII", f"{EVOLUTION} reference_points dividing_parameter"),
    "gp": ("GP", f"n_startup_trials deterministic_objective constraints_func {FALLBACK}"),
    "qmc": ("QMC", f"qmc_type scramble warn_asynchronous_seeding {FALLBACK}"),
}


class OccamSweeper(Sweeper):
    def __init__(self, **_: Any) -> None:
        """`setup` gets the same keys, in the whole config."""

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context, self.config, self._task = hydra_context, config, task_function

    def sweep(self, arguments: list[str]) -> None:
        from pipeline.sweeper.app import sweep_app

        sweep_app(self.config, self.hydra_context, self._task, arguments)


_store = ConfigStore.instance()
_store.store("occam", SWEEPER, "hydra/sweeper", provider="occam")
for _name, (_kind, _keys) in SAMPLERS.items():
    _node = {"_target_": f"optuna.samplers.{_kind}Sampler"} | dict.fromkeys(
        ["seed", *_keys.split()]
    )
    _node |= {"multivariate": False, "constant_liar": False} if _name == "tpe" else {}
    if f"{_name}.yaml" not in _store.repo["hydra"]["sweeper"].get("sampler", ()):
        _store.store(_name, _node, "hydra/sweeper/sampler", provider="occam")
