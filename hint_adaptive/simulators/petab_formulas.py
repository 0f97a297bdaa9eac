"""A PEtab problem's formulas as numpy functions: its changes, its observables and its likelihood."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hint_adaptive.simulators.petab_problem import Formula, Measurement, Observable
from hint_adaptive.study.records import Floats, Ints

TIME = "time"


def symbols_of(*formulas: Formula) -> list[str]:
    return sorted({symbol.name for formula in formulas for symbol in formula.free_symbols})


@functools.cache
def compiled(formula: Formula) -> Callable[[Mapping[str, Any]], Any]:
    """A function of the symbols' values by name."""
    import sympy

    if formula.is_Number:  # Printed as code, it would keep only 15 digits.
        number = float(formula)
        return lambda _: number
    symbols = sorted(formula.free_symbols, key=str)
    names = [symbol.name for symbol in symbols]
    function = sympy.lambdify(symbols, formula, "numpy", dummify=True)
    return lambda values: function(*(np.asarray(values[name], float) for name in names))


class Observed:
    """All the measurements of one observable."""

    def __init__(self, name: str, observable: Observable, rows: Sequence[Measurement], places: Ints) -> None:
        """`places` says where each measurement's state is, in the arrays that `evaluate` gets."""
        self._name, self._observable, self._places = name, observable, places
        self._measured = np.array([row.value for row in rows], float)
        self._overrides: dict[str, dict[Formula, list[int]]] = {key: {} for key in rows[0].overrides}
        for index, row in enumerate(rows):
            for placeholder, formula in row.overrides.items():
                self._overrides[placeholder].setdefault(formula, []).append(index)
        overriding = [formula for groups in self._overrides.values() for formula in groups]
        used = symbols_of(observable.formula, observable.noise, *overriding)
        self.symbols = [symbol for symbol in used if symbol != name and symbol not in self._overrides]

    def evaluate(self, states: Mapping[str, Floats]) -> tuple[Floats, float]:
        """The simulated value of each measurement, and their log-likelihood."""
        from petab.v1.calculate import calculate_single_llh

        observable, shape = self._observable, self._measured.shape
        values = {symbol: states[symbol][self._places] for symbol in self.symbols}
        for placeholder, groups in self._overrides.items():
            values[placeholder] = np.empty(shape)
            for formula, rows in groups.items():
                given = values[formula.name][rows] if formula.is_Symbol else compiled(formula)(values)
                values[placeholder][rows] = given
        simulated = values[self._name] = np.broadcast_to(compiled(observable.formula)(values), shape)
        noise = compiled(observable.noise)(values)
        terms = calculate_single_llh(
            self._measured, simulated, observable.scale, observable.distribution, noise
        )
        return simulated, float(terms.sum())
