"""The `sbml` kind: a reaction network, integrated by libroadrunner."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import numpy as np
from pydantic import Field

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.external import Outline, TimeCourseBackend, import_extra, require
from hint_adaptive.simulators.sbml_state import ALIAS, ARMED, OWN, restated
from hint_adaptive.study.spec import Number

_EXTERNAL = "*/{*}externalModelDefinition"
_LOCAL_PARAMETERS = ("localParameter", "parameter")


class SbmlBackend(TimeCourseBackend):
    kind: Literal["sbml"] = "sbml"
    absolute_tolerance: Number = Field(1e-14, gt=0, le=1e-2, description="Scaled by each initial amount.")

    def files(self) -> list[Path]:
        """With the files that its submodels come from."""
        found = [self.path]
        for path in found:
            with suppress(OSError, ValueError, ElementTree.ParseError):  # Loading says what is wrong.
                for definition in ElementTree.parse(path).iterfind(_EXTERNAL):
                    sources = (value for key, value in definition.items() if key.endswith("}source"))
                    source = (path.parent / next(sources, "").removeprefix("file:")).resolve()
                    if source.is_file() and source not in map(Path.resolve, found):
                        found.append(source)
        return found

    def inputs(self) -> list[str]:
        return _settable(self._load())

    def outline(self) -> Outline:
        runner = self._load()
        derived = {*runner.getAssignmentRuleIds(), *runner.getInitialAssignmentIds()}
        changing = list(runner.getRateRuleIds())
        names = [name for name in _parameters(runner) if name not in {*derived, *changing}]
        outputs = [*runner.model.getFloatingSpeciesIds(), *changing]
        return Outline(
            {name: runner[_selection(runner, name)] for name in names},
            {"outputs": list(dict.fromkeys(outputs))},
        )

    def build(self, parameters: Sequence[str]) -> Simulator:
        self.check_unchanged()
        return _Network(self, self._load(), parameters, self._held(parameters))

    def _load(self) -> Any:
        roadrunner = import_extra("roadrunner", "sbml")
        # A failure's cause arrives in its exception; the log would repeat it for every run.
        roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
        try:
            text = self.path.read_text(encoding="utf-8-sig", errors="replace").lstrip()
            # roadrunner takes any other text for a path or a URL.
            if (root := ElementTree.fromstring(text)).tag.rpartition("}")[2] != "sbml":
                raise ValueError("its root is not <sbml>")
            # roadrunner crashes when an initial assignment is added before Level 2 Version 2 brought them.
            if root.get("level") == "1":
                raise ValueError("it is Level 1; convert it to Level 2 or 3")
            if (root.get("level"), root.get("version")) == ("2", "1"):
                text = re.sub(r"""(?<=sbml/level2)(?=["'])""", "/version2", text)
                text = re.sub(r"""(<sbml\b[^>]*\sversion\s*=\s*["'])1""", r"\g<1>2", text, count=1)
            if root.find(_EXTERNAL) is not None:
                # Its submodels' files are found from its own path.
                root = ElementTree.fromstring(text := roadrunner.RoadRunner(str(self.path)).getSBML())
            runner = roadrunner.RoadRunner(text)
            if any(root.find(f".//{{*}}kineticLaw//{{*}}{tag}") is not None for tag in _LOCAL_PARAMETERS):
                runner = roadrunner.RoadRunner(runner.getParamPromotedSBML(text))
            if resettable := restated(runner.getSBML()):
                runner = roadrunner.RoadRunner(resettable)
        except (OSError, RuntimeError, ValueError, ElementTree.ParseError) as error:
            raise SimulatorError(f"{self.path} cannot be loaded as SBML: {_cause(error)}") from None
        return runner


def _cause(error: Exception) -> str:
    """The message without the C++ function that raised it."""
    return re.split(r"[;,] (?:In|at) (?:virtual|void|int|double|static) ", str(error))[0].strip()


def _species(runner: Any) -> list[str]:
    return [*runner.model.getFloatingSpeciesIds(), *runner.model.getBoundarySpeciesIds()]


def _parameters(runner: Any) -> list[str]:
    return [name for name in runner.model.getGlobalParameterIds() if not name.startswith(OWN)]


def _quantities(runner: Any) -> list[str]:
    return [*_parameters(runner), *_species(runner), *runner.model.getCompartmentIds()]


def _settable(runner: Any) -> list[str]:
    ruled = set(runner.getAssignmentRuleIds())
    return [name for name in _quantities(runner) if name not in ruled]


def _selection(runner: Any, name: str) -> str:
    """As in SBML's own formulas, a species stands for its concentration unless it is declared an amount."""
    if ALIAS + name in runner.model.getGlobalParameterIds():
        return ALIAS + name
    return f"[{name}]" if name in _species(runner) and not runner.getHasOnlySubstanceUnits(name) else name


class _Network(Simulator):
    def __init__(
        self, backend: SbmlBackend, runner: Any, parameters: Sequence[str], fixed: dict[str, Any]
    ) -> None:
        names, owner, species = [*parameters, *fixed], backend.path.name, _species(runner)
        if ruled := [name for name in names if name in runner.getAssignmentRuleIds()]:
            raise SimulatorError(f"a rule in {owner} sets {ruled[0]!r}; vary what that rule is made of")
        require(owner, "parameter, species or compartment", names, _settable(runner))
        reactions = [name for name in runner.model.getReactionIds() if not name.startswith(OWN)]
        readable = [*species, *_quantities(runner), *reactions]
        require(owner, "id", backend.outputs, dict.fromkeys([*readable, *(f"[{name}]" for name in species)]))
        selections = [_selection(runner, name) for name in backend.outputs]
        self._keys = {name: f"init({symbol})" for name, symbol in _as_parameters(runner, names).items()}
        runner.timeCourseSelections = selections
        runner.integrator.absolute_tolerance = backend.absolute_tolerance
        longest, most = backend.step_limits(backend.end_time)
        runner.integrator.maximum_time_step, runner.integrator.maximum_num_steps = longest, most
        self._backend, self._runner, self._fixed = backend, runner, fixed
        self._delays = ARMED in runner.model.getGlobalParameterIds()

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        *tighter, loosest = self._backend.step_tolerances()
        for tolerance in tighter:
            with suppress(SimulatorError):
                return self._simulate(point, seed, tolerance)
        return self._simulate(point, seed, loosest)

    def _simulate(self, point: Mapping[str, Any], seed: Any, tolerance: float) -> Any:
        self._runner.integrator.relative_tolerance = tolerance
        # An event that is still waiting when a run ends would happen in the next, so such runs get a copy.
        runner = type(self._runner)(self._runner) if self._delays else self._runner
        model = runner.model
        # Set on the model, an initial value costs a microsecond; set on the runner, a compilation.
        for name, value in {**point, **self._fixed}.items():
            model.setValue(self._keys[name], float(value))
        try:
            # One reset would round the amounts through the previous run's volumes.
            runner.resetAll()
            model.setRandomSeed(seed)
            if self._delays:
                model.setValue(f"init({ARMED})", 1.0)
            runner.resetAll()
            traces = np.array(runner.simulate(0, self._backend.end_time, self._backend.samples))
        except RuntimeError as error:
            raise SimulatorError(_cause(error)) from None
        return dict(zip(self._backend.outputs, traces.T, strict=True))


def _as_parameters(runner: Any, names: Sequence[str]) -> dict[str, str]:
    """For each name, a plain parameter that gives it its initial value, in place of any assignment."""
    assigned, plain = set(runner.getInitialAssignmentIds()), set(runner.model.getGlobalParameterIds())
    symbols = {name: name if name in plain - assigned else f"{OWN}initial_{name}" for name in names}
    added = [name for name in names if symbols[name] != name]
    for name in added:
        if name in assigned:
            runner.removeInitialAssignment(name, False)
        runner.addParameter(symbols[name], 1.0, False)
        runner.addInitialAssignment(name, symbols[name], False)
    concentrations = _declared_concentrations(runner, assigned | set(names))
    for name, formula in concentrations.items():
        runner.addInitialAssignment(name, formula, False)
    if added or concentrations:
        runner.regenerateModel()
    return symbols


def _declared_concentrations(runner: Any, varying: set[str]) -> dict[str, str]:
    """When a volume changes, roadrunner keeps amounts. These formulas keep concentrations, as SBML asks."""
    taken = varying | set(runner.getAssignmentRuleIds())
    return {
        name: f"{value} * {compartment}" if runner.getHasOnlySubstanceUnits(name) else value
        for species in ElementTree.fromstring(runner.getSBML()).iterfind("*/{*}listOfSpecies/{*}species")
        if (value := species.get("initialConcentration"))
        and (compartment := species.attrib["compartment"]) in varying
        and (name := species.attrib["id"]) not in taken
    }
