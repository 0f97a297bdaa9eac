"""Fits of one data set on any support. Column 0 of a design is the intercept."""

import numpy as np
from scipy.special import xlogy

from hint_adaptive.uoi.resampling import Array, Indices


class Gaussian:
    """Least squares from the Gram matrix, for a response of unit variance."""

    least_dispersion = 1e-13  # below this, a better fit is round-off

    def __init__(self, design: Array, y: Array) -> None:
        self.design, self.y = design, y
        self.gram, self.moments = design.T @ design, design.T @ y

    def fit(self, columns: Indices) -> tuple[Array, float]:
        """Coefficients and deviance."""
        gram, moments = self.gram[columns][:, columns], self.moments[columns]
        coef = _solve(gram, moments, 1e-12 * len(self.y))
        return coef, float(self.y @ self.y - coef @ (2 * moments - gram @ coef))

    def residuals(self, columns: Indices) -> Array:
        return self.y - self.design[:, columns] @ self.fit(columns)[0]

    def as_least_squares(self) -> tuple[Array, Array]:
        """The response and weights of a least-squares problem that stands for this likelihood."""
        return self.y, np.ones_like(self.y)


class Poisson:
    """Poisson regression with a log link, by Newton's method."""

    least_dispersion = 1.0

    def __init__(self, design: Array, y: Array) -> None:
        self.design, self.y = design, y
        self.saturated = float(np.sum(xlogy(y, y) - y))

    def fit(self, columns: Indices, ridge: float = 1e-4) -> tuple[Array, float]:
        """Coefficients and deviance. The ridge keeps a term finite where it predicts only zeros."""
        x, y = self.design[:, columns], self.y
        ridges = np.where(columns == 0, 1e-9, ridge)

        def mean_and_loss(coef: Array) -> tuple[Array, float]:
            link = np.minimum(x @ coef, 300)
            mean = np.exp(link)
            return mean, 2 * (self.saturated + mean.sum() - y @ link) + ridges @ coef**2

        coef = np.where(columns == 0, np.log(max(y.mean(), 1e-12)), 0.0)
        mean, loss = mean_and_loss(coef)
        for _ in range(100):
            gradient = (y - mean) @ x - ridges * coef
            step = _solve((x.T * mean) @ x, gradient, ridges + 1e-12 * mean.sum())
            for _ in range(40):
                mean, reached = mean_and_loss(coef + step)
                if reached <= loss:
                    break
                step /= 2
            coef, loss = coef + step, reached
            if step @ gradient < 1e-3:
                break
        return coef, float(loss - ridges @ coef**2)

    def residuals(self, columns: Indices) -> Array:
        mean = np.exp(self.design[:, columns] @ self.fit(columns)[0]) + 1e-12
        return np.asarray((self.y - mean) / np.sqrt(mean))

    def as_least_squares(self) -> tuple[Array, Array]:
        """The likelihood's quadratic expansion about a ridge fit of every term."""
        link = self.design @ self.fit(np.arange(self.design.shape[1]), ridge=1.0)[0]
        mean = np.exp(link) + 1e-12
        return link + (self.y - mean) / mean, mean / mean.mean()


def _solve(gram: Array, moments: Array, ridge: float | Array) -> Array:
    return np.asarray(np.linalg.solve(gram + ridge * np.eye(len(gram)), moments), dtype=float)
