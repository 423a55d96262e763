"""A smooth curve through the errors along λ, and how far luck may have moved it."""

import numpy as np

from pipeline.model import Array, portable

WIDTH = 0.35 * 2.302585092994046  # of the Gaussian weights: 0.35 factors of ten, in log λ
LEVEL = 0.999
WIDEST = 0.223  # log 1.25: an error that is a quarter higher is not about as good
NOISE = 8  # times the median distance of a run from the curve
LEAN = 1 / 5  # of the band's half-width: what a λ ten times as large may cost, and still be taken
ZERO = -1000.0  # in place of log 0: too far from the others to be smoothed with them


def smoother(lams: Array) -> Array:
    """[λ, runs]: each run's weight in the local quadratic fit at each λ."""
    x = np.where(lams > 0, portable.log(np.where(lams > 0, lams, 1)), ZERO) / WIDTH
    d = x - x[:, None]
    terms = [portable.exp(-d * d / 2)]
    for _ in range(4):
        terms.append(terms[-1] * d)
    _, s1, s2, s3, s4 = (term.sum(axis=1, keepdims=True) for term in terms)
    a, b = s2 + 1e-6, s4 + 1e-6  # with too few runs nearby, the slope and the bend are 0
    weights = (
        terms[0] * (a * b - s3 * s3) + terms[1] * (s2 * s3 - s1 * b) + terms[2] * (s1 * s3 - a * s2)
    )
    return weights / weights.sum(axis=1, keepdims=True)


def curve_with_band(errors: Array, deviations: Array, weights: Array) -> Array:
    """[3, λ]: the curve, and its band's two edges. `deviations` is [resamples, λ].

    The band's half-width is how far above the curve's minimum the truly best λ may lie. Its two
    parts are the luck of the validation rows, and that of training.
    """
    lowest = errors.min()
    shift = 0.0 if lowest > 0 else (errors.max() - lowest or 1.0) - lowest  # to take logarithms
    logs = portable.log(errors + shift)
    curve = (weights * logs).sum(axis=1)
    resampled = (weights * (logs + deviations / (errors + shift))[:, None]).sum(axis=2)
    rows = np.quantile(resampled[:, curve.argmin()] - resampled.min(axis=1), LEVEL)
    training = NOISE * np.median(np.abs(logs - curve))
    widest = np.inf if shift else WIDEST  # errors without a true zero have no ratios
    margin = narrowed(curve, min(np.sqrt(rows * rows + training * training), widest))
    return portable.exp(np.array([curve, curve - margin, curve + margin])) - shift


def narrowed(curve: Array, margin: float) -> float:
    """Less by up to two thirds, where it would take in a λ that is worse than one beyond a bump."""
    above = curve - curve.min()
    beyond = above[~stretch(above <= margin, int(curve.argmin()))]
    return float(np.clip(0.999 * beyond.min(initial=np.inf), margin / 3, margin))


def stretch(near: Array, place: int) -> Array:
    """Of the places that are `near`, those that reach `place` without a gap."""
    gaps = np.cumsum(~near)
    return near & (gaps == gaps[place])


def in_range(curve: Array, low: Array) -> Array:
    """The stretch around the curve's minimum in which the band reaches down to that."""
    return stretch(low <= curve.min(), int(curve.argmin()))


def best_place(lams: Array, curve: Array, low: Array, high: Array) -> int:
    """The minimum, but leaning to a larger λ where the curve is flat beside its band.

    Validation sees little of the harm of too small a λ, so the minimum alone wanders that way.
    """
    logs = portable.log(np.where(lams > 0, lams, lams[lams > 0].min(initial=1e300) / 10))
    lean = LEAN * (high - low)[curve.argmin()] / 2 / portable.log(10.0)
    return int(np.where(in_range(curve, low), curve - lean * logs, np.inf).argmin())
