"""Settings of the overfitting experiments. conf/experiment/ describes each key.

The first line of each experiment's docstring is what `occam experiment` lists.
"""

from dataclasses import dataclass
from typing import Annotated, TypeVar

from annotated_types import Ge, Le, Len

from pipeline.core.settings.base import Checked, Share
from pipeline.core.settings.services import Tracking
from pipeline.errors import InputError, suggestion

T = TypeVar("T")
Several = Annotated[tuple[T, ...], Len(1, 500)]
Few = Annotated[tuple[T, ...], Len(1, 6)]  # each gets a panel or a colour of its own

Runs = Annotated[int, Ge(2), Le(1_000_000)]
NetworkRuns = Annotated[int, Ge(2), Le(1000)]
Points = Annotated[int, Ge(1), Le(1000)]
TargetOrder = Annotated[int, Ge(0), Le(250)]
ModelOrder = Annotated[int, Ge(0), Le(50)]
Variance = Annotated[float, Ge(0), Le(1e6)]
Lam = Annotated[float, Ge(0), Le(1e12)]
Scale = Annotated[float, Ge(1e-9), Le(1e9)]
Depth = Annotated[int, Ge(1), Le(16)]
Width = Annotated[int, Ge(1), Le(512)]
Iterations = Annotated[int, Ge(1), Le(1_000_000)]

BATCH = 100  # runs that are simulated together
MAX_NUMBERS = 25_000_000  # in the largest array, of which a few copies exist at a time


@dataclass(frozen=True, kw_only=True)
class Experiment(Checked):
    seed: Annotated[int, Ge(0)] = 0
    store: str = "mlruns"
    tracking: Tracking = Tracking()  # noqa: RUF009 (frozen)
    figures: str | None = None  # a folder that gets a copy of the figures
    workers: Annotated[int, Ge(1), Le(64)] = 2


def _limit(numbers: int, keys: str) -> None:
    if numbers > MAX_NUMBERS:
        raise InputError(
            f"These settings need {numbers:,} numbers in memory at once, over the limit of "
            f"{MAX_NUMBERS:,}. Give fewer or smaller values for {keys}."
        )


def _leaves_rows(k: int, n: int) -> None:
    if k >= n:
        raise InputError(f"k must be below n={n}, to leave rows to train on; got {k}.")


@dataclass(frozen=True, kw_only=True)
class TwoModels(Experiment):
    runs: Runs
    simple: ModelOrder
    complex: ModelOrder

    def __post_init__(self) -> None:
        if self.simple >= self.complex:
            raise InputError(f"simple must be below complex={self.complex}; got {self.simple}.")


@dataclass(frozen=True, kw_only=True)
class TwoNoises(Experiment):
    """Stochastic noise varies at one target order, and deterministic noise at one σ²."""

    noise_variance: Several[Variance]
    fixed_order: TargetOrder
    order: Several[TargetOrder]
    fixed_noise_variance: Variance

    @property
    def stochastic(self) -> list[tuple[int, float]]:
        return [(self.fixed_order, variance) for variance in self.noise_variance]

    @property
    def deterministic(self) -> list[tuple[int, float]]:
        return [(order, self.fixed_noise_variance) for order in self.order]

    @property
    def cases(self) -> list[tuple[int, float]]:
        """Each (Q_f, σ²) once."""
        return list(dict.fromkeys(self.stochastic + self.deterministic))


@dataclass(frozen=True, kw_only=True)
class SineNetwork(Checked):
    """A ReLU network that Adam fits to noisy draws of sin(πx)."""

    runs: NetworkRuns
    n: Points
    noise_variance: Variance
    depth: Depth
    width: Width
    iterations: Iterations
    lr: Scale


@dataclass(frozen=True, kw_only=True)
class Xor(Experiment):
    """how often gradient descent solves XOR, by depth and width"""

    depth: Few[Depth]
    width: Few[Width]
    runs: NetworkRuns
    wide_runs: NetworkRuns
    iterations: Iterations
    lr: Scale
    tolerance: Scale


@dataclass(frozen=True, kw_only=True)
class EarlyStopping(Experiment, SineNetwork):
    """a large network overfits, and D_v says when to stop"""

    k: Points

    def __post_init__(self) -> None:
        _leaves_rows(self.k, self.n)


@dataclass(frozen=True, kw_only=True)
class DoubleDescent(Experiment):
    """E_out against width, without a penalty and with the best λ"""

    runs: NetworkRuns
    n: Points
    k: Points
    noise_variance: Variance
    width: Several[Width]
    lam: Several[Lam]
    iterations: Iterations
    lr: Scale

    def __post_init__(self) -> None:
        _leaves_rows(self.k, self.n)
        _limit(self.runs * len(self.width) * len(self.lam) * (self.k + 200), "runs, width and lam")


@dataclass(frozen=True, kw_only=True)
class Noise(TwoModels):
    """stochastic noise beside deterministic noise"""

    n: Points
    low_order: TargetOrder
    noise_variance: Variance
    high_order: TargetOrder


@dataclass(frozen=True, kw_only=True)
class OverfitMap(TwoModels, TwoNoises):
    """the overfit measure over (N, σ²) and (N, Q_f)"""

    n: Several[Points]

    def __post_init__(self) -> None:
        super().__post_init__()
        each = len(self.n) * (self.complex + 1) + max(self.n)
        _limit(BATCH * len(self.cases) * each, "n, order and noise_variance")


@dataclass(frozen=True, kw_only=True)
class BiasVariance(Experiment):
    """the constant, the line and the regularised line on sin(πx)"""

    runs: Runs
    n: Points
    noise_variance: Variance
    lam: Few[Lam]


@dataclass(frozen=True, kw_only=True)
class LambdaPath(Experiment):
    """from overfitting to underfitting as λ grows; soft and hard constraints"""

    n: Points
    order: TargetOrder
    noise_variance: Variance
    model_order: Annotated[ModelOrder, Ge(1)]
    hard_order: ModelOrder
    lam: Few[Lam]

    def __post_init__(self) -> None:
        if self.hard_order > self.model_order:
            raise InputError(
                f"hard_order must be at most model_order={self.model_order}; got {self.hard_order}."
            )


@dataclass(frozen=True, kw_only=True)
class Constraint(Experiment):
    """the geometry of wᵀw ≤ C, λ against C, and why large weights hurt"""

    runs: Runs
    n: Annotated[Points, Ge(3)]
    order: TargetOrder
    noise_variance: Variance
    share: Few[Annotated[float, Ge(1e-3), Le(100)]]


@dataclass(frozen=True, kw_only=True)
class PrunedNetwork(SineNetwork):
    lam: Several[Scale]
    beta: Scale
    threshold: Scale

    def __post_init__(self) -> None:
        weights = len(self.lam) * self.runs * self.depth * self.width**2
        _limit(weights, "network.runs, network.lam, network.depth and network.width")


@dataclass(frozen=True, kw_only=True)
class Regularizers(Experiment):
    """uniform, low-order and high-order penalties; weight elimination"""

    runs: Runs
    n: Points
    order: Few[TargetOrder]
    noise_variance: Variance
    model_order: ModelOrder
    network: PrunedNetwork


@dataclass(frozen=True, kw_only=True)
class OptimalLambda(TwoNoises):
    """more noise of either kind calls for more regularisation"""

    runs: Runs
    n: Points
    model_order: ModelOrder
    lam: Several[Lam]

    def __post_init__(self) -> None:
        each = len(self.lam) * (self.model_order + 1) + self.n
        _limit(BATCH * len(self.cases) * each, "lam, order and noise_variance")


@dataclass(frozen=True, kw_only=True)
class Proxies(Experiment):
    """E_in, E_aug and E_val as stand-ins for E_out, and the VC bound"""

    runs: Runs
    n: Points
    k: Points
    order: TargetOrder
    noise_variance: Variance
    model_order: Few[ModelOrder]
    lam: Few[Lam]
    aug_lam: Lam
    bound_n: Several[Points]
    delta: Share

    def __post_init__(self) -> None:
        _leaves_rows(self.k, self.n)
        fits = len(self.model_order) * len(self.lam)
        _limit(self.runs * 4 * (fits + len(self.bound_n)), "runs, model_order, lam and bound_n")
        if fits < 2:
            raise InputError(
                "There is just one fit to choose from. List more of model_order or lam."
            )


@dataclass(frozen=True, kw_only=True)
class Validation(TwoModels):
    """the winner's optimistic E_val, and the gain from refitting"""

    n: Points
    k: Several[Points]
    order: TargetOrder
    noise_variance: Variance

    def __post_init__(self) -> None:
        super().__post_init__()
        _leaves_rows(max(self.k), self.n)


EXPERIMENTS: dict[str, type[Experiment]] = {
    "xor": Xor,
    "early_stopping": EarlyStopping,
    "double_descent": DoubleDescent,
    "noise": Noise,
    "overfit_map": OverfitMap,
    "bias_variance": BiasVariance,
    "lambda_path": LambdaPath,
    "constraint": Constraint,
    "regularizers": Regularizers,
    "optimal_lambda": OptimalLambda,
    "proxies": Proxies,
    "validation": Validation,
}


def named(name: str) -> type[Experiment]:
    if name not in EXPERIMENTS:
        raise InputError(f"There is no experiment {name!r}. {suggestion(name, EXPERIMENTS)}")
    return EXPERIMENTS[name]
