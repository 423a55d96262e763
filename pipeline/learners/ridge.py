"""Ridge regression for a whole λ path from one factorisation, batched over data sets."""

import numpy as np

from pipeline.model import Array

EPS = float(np.finfo(float).eps)
WELL_CONDITIONED = 1e-6  # the least ratio of singular values at which the quick SVD is trusted


class Ridge:
    """Minimises ‖Zw − y‖² + λ Σ γ_q w_q² in float64; at λ=0, with the least penalty.

    `z` is [..., rows, weights] and `y` is [..., rows]. A weight with γ_q = 0 is free. Methods take
    `lam` as [lams] or [..., lams].
    """

    def __init__(self, z: Array, y: Array, gamma: Array | None = None) -> None:
        z, y = np.asarray(z, float), np.asarray(y, float)
        gamma = np.ones(z.shape[-1]) if gamma is None else np.asarray(gamma, float)
        self._free = gamma == 0
        self._root = np.sqrt(gamma[~self._free])
        # Project the free columns out, which for an intercept is centring.
        self._basis, s, vt = _svd(z[..., self._free])
        solve = vt.mT * _reciprocal(s)[..., None, :]
        rest = z[..., ~self._free]
        rest /= self._root
        size = np.linalg.norm(rest, axis=-2)
        self._through_y = self._through_rest = np.zeros(0)
        if self._free.any():
            shared = self._basis.mT @ rest
            rest -= self._basis @ shared
            along = self._basis.mT @ y[..., None]
            y = y - (self._basis @ along)[..., 0]
            self._through_y, self._through_rest = solve @ along, solve @ shared
        self._spent = (s > 0).sum(axis=-1)  # directions that the free columns have taken
        self._u, self._s, self._vt = _wide_svd(rest, self._spent) or _svd(rest, size)
        self._y = y
        self._c = (y[..., None, :] @ self._u)[..., 0, :]

    def _inverse(self, lam: Array) -> Array:
        """[..., lams, directions] of 1 / (s² + λ), and 0 where the data has no direction."""
        s = self._s[..., None, :]
        return _reciprocal(np.where(s > 0, s**2 + np.asarray(lam, float)[..., None], 0.0))

    def _coordinates(self, lam: Array) -> Array:
        return (self._s * self._c)[..., None, :] * self._inverse(lam)

    def weights(self, lam: Array) -> Array:
        """[..., lams, weights] of w_reg = (ZᵀZ + λΓ)⁻¹Zᵀy."""
        scaled = self._coordinates(lam) @ self._vt
        if not self._free.any():
            return scaled / self._root
        w = np.empty((*scaled.shape[:-1], len(self._free)))
        w[..., ~self._free] = scaled / self._root
        w[..., self._free] = self._through_y.mT - scaled @ self._through_rest.mT
        return w

    def effective_parameters(self, lam: Array) -> Array:
        """[..., lams] of the hat matrix's trace."""
        shrunk = (self._s[..., None, :] ** 2 * self._inverse(lam)).sum(axis=-1)
        return shrunk + (self._basis**2).sum(axis=(-2, -1))[..., None]

    def loo_residuals(self, lam: Array) -> Array:
        """[..., lams, rows] of y_i minus the prediction of the fit without row i.

        That is r_i / (1 − h_ii). Where a row alone fixes a direction, both vanish with λ, and the
        ratio is taken with λ cancelled.
        """
        lam = np.asarray(lam, float)
        inverse, u = self._inverse(lam), self._u
        residual = (inverse * self._c[..., None, :]) @ u.mT
        slack = inverse @ (u**2).mT
        outside = self._y - (u @ self._c[..., None])[..., 0]
        room = (1 - (u**2).sum(axis=-1) - (self._basis**2).sum(axis=-1))[..., None, :]
        spanned = self._spent + (self._s > 0).sum(axis=-1) == u.shape[-2]
        alone = (room < 64 * EPS) | spanned[..., None, None]
        above = np.where(alone, residual, outside[..., None, :] + lam[..., None] * residual)
        return above * _reciprocal(np.where(alone, slack, room + lam[..., None] * slack))

    def lam_for(self, budget: Array) -> Array:
        """The λ whose fit solves the soft constraint Ω(w) ≤ C; 0 where C does not bind."""
        budget = np.asarray(budget, float)

        def binds(lam: Array) -> Array:
            return (self._coordinates(lam) ** 2).sum(axis=-1) > budget

        binding = binds(np.zeros_like(budget))
        low, high = np.full(binding.shape, -200.0), np.full(binding.shape, 200.0)
        for _ in range(64):  # Ω falls as λ grows, so bisect log λ
            middle = (low + high) / 2
            over = binds(np.exp(middle))
            low, high = np.where(over, middle, low), np.where(over, high, middle)
        return np.where(binding, np.exp(high), 0.0)


def _reciprocal(values: Array) -> Array:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def _svd(a: Array, size: Array | None = None) -> tuple[Array, Array, Array]:
    """The thin SVD, with every direction that is only rounding error set to zero.

    A cut-off relative to the largest singular value would discard real directions when columns
    differ in size. A direction is noise only if it is small beside the columns it combines, whose
    norms before any cancellation are `size`.
    """
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    if not s.shape[-1]:
        return u, s, vt
    size = np.linalg.norm(a, axis=-2) if size is None else size
    uneven = size.min(axis=-1, where=size > 0, initial=np.inf) < 1e-2 * size.max(axis=-1)
    for index in np.argwhere(uneven & (s[..., -1] < WELL_CONDITIONED * s[..., 0])):
        at = tuple(index)
        u[at], s[at], vt[at] = _jacobi_svd(a[at])
    floor = np.linalg.norm(vt * size[..., None, :], axis=-1)
    floor = np.maximum(floor, np.where(uneven, EPS, 1.0)[..., None] * s[..., :1])
    real = s > 4 * EPS * np.sqrt(a.shape[-2] * a.shape[-1]) * floor
    u *= real[..., None, :]
    return u, s * real, vt


def _wide_svd(a: Array, lost: Array) -> tuple[Array, Array, Array] | None:
    """The SVD from AAᵀ, 4× quicker, if A is wide, of known rank and far from any lower rank."""
    if a.ndim > 2 or a.shape[1] < 2 * len(a) or lost >= len(a):
        return None
    squares, u = np.linalg.eigh(a @ a.T)
    squares, u = squares[lost:], u[:, lost:]
    if not squares[0] > 1e-4 * squares[-1]:
        return None
    s = np.sqrt(squares)
    return u, s, (u / s).T @ a


def _jacobi_svd(a: Array) -> tuple[Array, Array, Array]:
    """Slower than the usual SVD, but its accuracy does not depend on the columns' sizes."""
    from scipy.linalg.lapack import dgejsv

    wide = a.shape[0] < a.shape[1]
    s, u, v, work, _, info = dgejsv(a.T if wide else a, joba=2 if wide else 0, jobp=1)
    if info:
        raise np.linalg.LinAlgError("the Jacobi SVD did not converge")
    s = s * (work[0] / work[1])
    return (v, s, u.T) if wide else (u, s, v.T)
