"""Other people's models, on the unit cube. The held-out ones played no part in tuning.

The PEtab models are read from the folder that PETAB_MODELS names: Benchmark-Models in a clone of
github.com/Benchmarking-Initiative/Benchmark-Models-PEtab.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Model:
    size: int
    function: Callable
    """From an (n, size) array, and (n,) seeds if it is stochastic, to (n,) values."""
    kind: str
    stochastic: bool = False


def _scaled(unit, low, high, log=False):
    low, high = np.asarray(low, float), np.asarray(high, float)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(log, low * (high / low) ** unit, low + (high - low) * unit)


def published(name, kind, size=None):
    """From uqtestfuns. An unbounded distribution is cut at 0.1% and 99.9%, and a lognormal is on a log scale."""
    import uqtestfuns

    function = getattr(uqtestfuns, name)(**({"input_dimension": size} if size else {}))
    marginals = function.prob_input.marginals
    cuts = [0.001 * (each.distribution != "uniform") for each in marginals]
    low, high = np.array(
        [each.icdf(np.array([cut, 1 - cut])) for each, cut in zip(marginals, cuts, strict=True)]
    ).T
    log = [each.distribution == "lognormal" for each in marginals]
    return Model(len(low), lambda x: function(np.clip(_scaled(x, low, high, log), low, high)), kind)


def hymod():
    """spotpy's rainfall-runoff model over its own ranges and data: the Nash-Sutcliffe efficiency."""
    import numba
    from spotpy.examples.hymod_python import hymod as source
    from spotpy.examples.spot_setup_hymod_python import spot_setup

    for name in ("power", "linres", "excess"):
        setattr(source, name, numba.njit(getattr(source, name)))
    setup = spot_setup()
    rain, evaporation, observed = map(np.array, (setup.Precip, setup.PET, setup.evaluation()))
    excess, reservoir = source.excess, source.linres

    @numba.njit
    def flows(cmax, bexp, alpha, slow_rate, quick_rate):
        soil, slow, quick, flow = 0.0, 0.0, np.zeros(3), np.empty(len(rain))
        for day in range(len(rain)):
            first, second, soil = excess(soil, cmax, bexp, rain[day], evaporation[day])
            slow, base = reservoir(slow, (1 - alpha) * (first + second), slow_rate)
            passing = alpha * (first + second)
            for k in range(3):
                quick[k], passing = reservoir(quick[k], passing, quick_rate)
            flow[day] = base + passing
        return flow[366:]

    def function(unit):
        x = _scaled(unit, [1, 0.1, 0.1, 0.001, 0.1], [500, 2, 0.99, 0.1, 0.99])
        return np.array(
            [1 - np.mean((setup.Factor * flows(*row) - observed) ** 2) / observed.var() for row in x]
        )

    return Model(5, function, "heavy-tailed")


def bouncing_ball():
    """The Reference FMUs' ball, solved exactly: its height after three seconds, by restitution, drop and gravity."""

    def function(unit):
        restitution, drop, gravity = _scaled(unit, [0.5, 0.5, 5], [1, 2, 15]).T
        left, speed = 3 - np.sqrt(2 * drop / gravity), restitution * np.sqrt(2 * drop * gravity)
        while (landed := (left > 2 * speed / gravity) & (speed > 0.1)).any():
            left, speed = left - landed * 2 * speed / gravity, np.where(landed, restitution * speed, speed)
        return (speed > 0.1) * (speed * left - gravity * left**2 / 2)

    return Model(3, function, "kinked")


def ignition():
    """The logarithm of hydrogen's ignition delay in Cantera, by temperature, pressure, mixture and three rates."""
    import cantera

    gas = cantera.Solution("h2o2.yaml")
    equations = gas.reaction_equations()
    varied = [
        equations.index(e) for e in ("H + O2 <=> O + OH", "H + O2 + N2 <=> HO2 + N2", "H2 + O <=> H + OH")
    ]

    def delay(temperature, atmospheres, ratio, *factors):
        for reaction, factor in zip(varied, factors, strict=True):
            gas.set_multiplier(factor, reaction)
        gas.set_equivalence_ratio(ratio, "H2", "O2:1, N2:3.76")
        gas.TP = temperature, atmospheres * cantera.one_atm
        reactor = cantera.IdealGasReactor(gas, clone=False)
        network, path = cantera.ReactorNet([reactor]), [(0.0, temperature)]
        while path[-1][1] < temperature + 200:
            path.append((network.step(), reactor.T))
        times, temperatures = np.array(path[-3:]).T
        return np.log10(np.polyfit(temperatures - temperature - 200, times, 2)[-1])

    ranges = [950, 1, 0.5, 0.5, 0.5, 0.5], [1400, 10, 2, 2, 2, 2]
    return Model(6, lambda x: np.array([delay(*row) for row in _scaled(x, *ranges, True)]), "saturating")


def nitric_oxide():
    """NO at equilibrium in Cantera's methane flame, by temperature, pressure, mixture, oxygen and hydrogen."""
    import cantera

    kept = {"CH4", "O2", "N2", "H2O", "CO2", "CO", "H2", "OH", "H", "O", "NO"}
    species = [each for each in cantera.Species.list_from_file("gri30.yaml") if each.name in kept]
    gas = cantera.Solution(thermo="ideal-gas", species=species)

    def fraction(temperature, atmospheres, ratio, oxygen, hydrogen):
        gas.set_equivalence_ratio(
            ratio, {"CH4": 1 - hydrogen, "H2": hydrogen}, {"O2": oxygen, "N2": 1 - oxygen}
        )
        gas.TP = temperature, atmospheres * cantera.one_atm
        gas.equilibrate("HP", rtol=1e-12)
        return gas["NO"].X[0]

    ranges = [300, 1, 0.5, 0.15, 0], [800, 20, 1.5, 0.25, 0.5]
    return Model(5, lambda x: np.array([fraction(*row) for row in _scaled(x, *ranges)]), "kinked")


def use_case(module, name, kind, column=0):
    """From OpenTURNS, with each distribution cut at 0.1% and 99.9%."""
    case = getattr(import_module(f"openturns.usecases.{module}"), name)()
    marginals = [case.distribution.getMarginal(k) for k in range(case.distribution.getDimension())]
    ranges = [[each.computeQuantile(cut)[0] for each in marginals] for cut in (0.001, 0.999)]
    return Model(
        len(marginals), lambda x: np.reshape(case.model(_scaled(x, *ranges)), (len(x), -1))[:, column], kind
    )


def petab(name, species, end, factor, kind, log=False, condition=()):
    """One species at a time, with each estimated parameter of the SBML file within a factor of its nominal value."""
    import pandas as pd
    import roadrunner

    folder = Path(os.environ["PETAB_MODELS"]) / name
    runner = roadrunner.RoadRunner(str(next(folder.glob("model_*.xml"))))
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-9, 1e-12
    runner.integrator.maximum_num_steps = 100_000
    table = pd.read_csv(next(folder.glob("parameters_*.tsv")), sep="\t").set_index("parameterId")
    nominal = table.nominalValue[
        (table.estimate == 1) & table.index.isin(runner.model.getGlobalParameterIds())
    ]

    def run(values):
        runner.resetAll()
        for parameter, value in (*condition, *zip(nominal.index, values, strict=True)):
            runner[parameter] = value
        runner.reset()
        runner.oneStep(0, end)
        return np.log10(runner[species]) if log else runner[species]

    ranges = nominal.to_numpy() / factor, nominal.to_numpy() * factor
    return Model(len(nominal), lambda x: np.array([run(row) for row in _scaled(x, *ranges, True)]), kind)


def _agents(run, low, high, kind):
    def function(unit, seeds):
        rows = _scaled(unit, low, high).tolist()
        return np.array([run(*row, int(seed)) for row, seed in zip(rows, seeds, strict=True)], float)

    return Model(len(low), function, kind, stochastic=True)


def schelling():
    """Mesa's segregation model: the share of happy agents after five steps."""
    from mesa.examples.basic.schelling.model import Schelling

    def run(density, minority, homophily, seed):
        model = Schelling(8, 8, density, minority, homophily, seed=seed)
        model.datacollector.collect = lambda _: None
        for _ in range(5):
            model.step()
        return model.happy / len(model.agents)

    return _agents(run, [0.3, 0.1, 0], [0.8, 0.5, 1], "stochastic")


def virus():
    """Mesa's virus on a network: the count of infected nodes after eight steps."""
    from mesa.examples.basic.virus_on_network.model import VirusOnNetwork, number_infected

    def run(spread, checking, recovery, seed):
        model = VirusOnNetwork(40, 4, 4, spread, checking, recovery, seed=seed)
        model.datacollector.collect = lambda _: None
        for _ in range(8):
            model.step()
        return number_infected(model)

    return _agents(run, [0, 0, 0], [0.5, 1, 1], "stochastic, discrete")


TUNING = {
    "piston": partial(published, "Piston", "smooth"),
    "borehole": partial(published, "Borehole", "smooth"),
    "Ishigami": partial(published, "Ishigami", "smooth"),
    "Sobol's g": partial(published, "SobolG", "kinked", 8),
    "Dette": partial(published, "Dette8D", "smooth"),
    "robot arm": partial(published, "RobotArm", "kinked"),
    "Friedman": partial(published, "Friedman6D", "smooth"),
    "sulfur": partial(published, "Sulfur", "heavy-tailed"),
    "Ackley": partial(published, "Ackley", "oscillating", 4),
    "Welch": partial(published, "Welch20D", "smooth"),
    "HYMOD": hymod,
    "bouncing ball": bouncing_ball,
    "ignition": ignition,
    "Boehm": partial(petab, "Boehm_JProteomeRes2014", "pApB", 60, 10, "saturating"),
    "Elowitz": partial(petab, "Elowitz_Nature2000", "GFP", 100, 1.5, "oscillating", log=True),
    "Schelling": schelling,
    "OTL circuit": partial(published, "OTLCircuit", "smooth"),
    "wing weight": partial(published, "WingWeight", "smooth"),
    "flood": partial(published, "Flood", "smooth"),
    "damped oscillator": partial(published, "DampedOscillator", "heavy-tailed"),
    "undamped oscillator": partial(published, "UndampedOscillator", "smooth"),
    "speed reducer": partial(published, "RSSpeedReducerShaft", "smooth"),
    "Genz continuous": partial(published, "GenzContinuous", "kinked", 4),
    "Genz discontinuous": partial(published, "GenzDiscontinuous", "jumping", 3),
    "Genz oscillatory": partial(published, "GenzOscillatory", "oscillating", 5),
    "Bratley": partial(published, "BratleyA", "kinked", 5),
    "Morris": partial(published, "MorrisM", "smooth", 30),
    "Sobol-Levitan": partial(published, "SobolLevitan", "heavy-tailed", 12),
    "Crauste": partial(petab, "Crauste_CellSystems2017", "Memory", 6, 1.2, "saturating", log=True),
    "Rahman": partial(petab, "Rahman_MBS2016", "prevalence", 30, 2, "saturating"),
    "Okuonghae": partial(
        petab, "Okuonghae_ChaosSolitonsFractals2020", "detected_cumulative", 60, 1.5, "heavy-tailed"
    ),
}
HELD_OUT = {
    "Alemazkoor": partial(published, "Alemazkoor20D", "smooth"),
    "Rosenbrock": partial(published, "Rosenbrock", "smooth", 6),
    "solar cell": partial(published, "SolarCell", "smooth"),
    "Genz Gaussian": partial(published, "GenzGaussian", "smooth", 5),
    "Genz product peak": partial(published, "GenzProductPeak", "heavy-tailed", 4),
    "Sobol's g*": partial(published, "SobolGStar", "jumping", 5),
    "nitric oxide": nitric_oxide,
    "Blasi": partial(petab, "Blasi_CellSystems2016", "x_k5k12", 20, 5, "saturating"),
    "Bruno": partial(petab, "Bruno_JExpBot2016", "b10", 100, 5, "saturating"),
    "Armistead": partial(petab, "Armistead_CellDeathDis2024", "Sphingo", 1, 3, "saturating", log=True),
    "Brannmark": partial(petab, "Brannmark_JBC2010", "IRSiP", 5, 3, "saturating"),
    "Fiedler": partial(petab, "Fiedler_BMCSystBiol2016", "pERK", 5, 2, "heavy-tailed"),
    "Borghans": partial(petab, "Borghans_BiophysChem1997", "Y_state", 2, 1.1, "oscillating"),
    "virus": virus,
}
FRESH = {
    "fire satellite": partial(use_case, "fire_satellite", "FireSatelliteModel", "kinked"),
    "stiffened panel": partial(use_case, "stiffened_panel", "StiffenedPanel", "smooth"),
    "free fall": partial(use_case, "viscous_free_fall", "ViscousFreeFall", "kinked", -1),
    "Sneyd": partial(
        petab, "Sneyd_PNAS2002", "IPR_A", 0.2, 3, "saturating", condition=[("IP3", 10), ("Ca", 1)]
    ),
    "Fujita": partial(
        petab,
        "Fujita_SciSignal2010",
        "pS6",
        900,
        2,
        "heavy-tailed",
        condition=[("EGF_0", 3), ("EGF_end", 3600)],
    ),
    "Raia": partial(
        petab, "Raia_CancerResearch2011", "pSTAT5", 60, 2, "saturating", condition=[("il13_level", 20)]
    ),
    "Weber": partial(petab, "Weber_BMC2015", "CERTTGNa", 24, 1.5, "saturating"),
}
"""Held out too, and first run after the estimator was finished."""


def names(tuning, fresh):
    return list(TUNING if tuning else FRESH if fresh else HELD_OUT)


@cache
def model(name):
    return (TUNING | HELD_OUT | FRESH)[name]()
