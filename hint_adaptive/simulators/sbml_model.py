"""An SBML model in libroadrunner, whose every run starts from the model's initial state."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

from pydantic import Field

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.external import IntegratedBackend, import_extra, require
from hint_adaptive.simulators.sbml_state import ALIAS, ARMED, OWN, restated
from hint_adaptive.study.validation import Number

_Result = TypeVar("_Result")

_EXTERNAL = "*/{*}externalModelDefinition"
_LOCAL_PARAMETERS = ("localParameter", "parameter")


class RoadrunnerBackend(IntegratedBackend):
    absolute_tolerance: Number = Field(1e-14, gt=0, le=1e-2, description="Scaled by each initial amount.")

    def solve(self, simulate: Callable[[float], _Result]) -> _Result:
        """What `simulate` gives at the tightest tolerance at which the solver succeeds."""
        *tighter, loosest = self.step_tolerances()
        for tolerance in tighter:
            with suppress(RuntimeError):
                return simulate(tolerance)
        try:
            return simulate(loosest)
        except RuntimeError as error:
            raise SimulatorError(_cause(error)) from None


class Resettable:
    """A loaded model, made ready to take initial values for `names`."""

    def __init__(self, runner: Any, owner: str, names: Sequence[str], absolute_tolerance: float) -> None:
        require_settable(runner, owner, names)
        self._keys = {name: f"init({symbol})" for name, symbol in _as_parameters(runner, names).items()}
        self._delays = ARMED in runner.model.getGlobalParameterIds()
        runner.integrator.absolute_tolerance = absolute_tolerance
        self.runner = runner

    def reset(self, values: Mapping[str, Any], seed: Any, tolerance: float) -> Any:
        """A runner in the initial state that these values give."""
        self.runner.integrator.relative_tolerance = tolerance
        # An event that is still waiting when a run ends would happen in the next, so such runs get a copy.
        runner = type(self.runner)(self.runner) if self._delays else self.runner
        model = runner.model
        # Set on the model, an initial value costs a microsecond; set on the runner, a compilation.
        for name, key in self._keys.items():
            model.setValue(key, float(values[name]))
        # One reset would round the amounts through the previous run's volumes.
        runner.resetAll()
        model.setRandomSeed(seed)
        if self._delays:
            model.setValue(f"init({ARMED})", 1.0)
        runner.resetAll()
        return runner


def model_files(model: Path) -> list[Path]:
    """With the files that its submodels come from."""
    found = [model]
    for path in found:
        with suppress(OSError, ValueError, ElementTree.ParseError):  # Loading says what is wrong.
            for definition in ElementTree.parse(path).iterfind(_EXTERNAL):
                sources = (value for key, value in definition.items() if key.endswith("}source"))
                source = path.parent / next(sources, "").removeprefix("file:")
                if source.is_file() and source.resolve() not in map(Path.resolve, found):
                    found.append(source)
    return found


def load(path: Path, start: float = 0, switched: bool = False) -> Any:
    """A roadrunner of the file. The other arguments are those of `restated`."""
    roadrunner = import_extra("roadrunner", "sbml")
    # A failure's cause arrives in its exception; the log would repeat it for every run.
    roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace").lstrip()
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
            root = ElementTree.fromstring(text := roadrunner.RoadRunner(str(path)).getSBML())
        runner = roadrunner.RoadRunner(text)
        if any(root.find(f".//{{*}}kineticLaw//{{*}}{tag}") is not None for tag in _LOCAL_PARAMETERS):
            runner = roadrunner.RoadRunner(runner.getParamPromotedSBML(text))
        if resettable := restated(runner.getSBML(), start, switched):
            runner = roadrunner.RoadRunner(resettable)
    except (OSError, RuntimeError, ValueError, ElementTree.ParseError) as error:
        raise SimulatorError(f"{path} cannot be loaded as SBML: {_cause(error)}") from None
    return runner


def _cause(error: Exception) -> str:
    """The message without the C++ function that raised it."""
    return re.split(r"[;,] (?:In|at) (?:virtual|void|int|double|static) ", str(error))[0].strip()


def species_ids(runner: Any) -> list[str]:
    return [*runner.model.getFloatingSpeciesIds(), *runner.model.getBoundarySpeciesIds()]


def parameter_ids(runner: Any) -> list[str]:
    return [name for name in runner.model.getGlobalParameterIds() if not name.startswith(OWN)]


def rate_rule_ids(runner: Any) -> list[str]:
    return [name for name in runner.getRateRuleIds() if not name.startswith(OWN)]


def _quantities(runner: Any) -> list[str]:
    return [*parameter_ids(runner), *species_ids(runner), *runner.model.getCompartmentIds()]


def settable(runner: Any) -> list[str]:
    ruled = set(runner.getAssignmentRuleIds())
    return [name for name in _quantities(runner) if name not in ruled]


def selection(runner: Any, name: str) -> str:
    """As in SBML's own formulas, a species stands for its concentration unless it is declared an amount."""
    if ALIAS + name in runner.model.getGlobalParameterIds():
        return ALIAS + name
    return f"[{name}]" if name in species_ids(runner) and not runner.getHasOnlySubstanceUnits(name) else name


def require_settable(runner: Any, owner: str, names: Collection[str]) -> None:
    if ruled := sorted(set(names) & set(runner.getAssignmentRuleIds())):
        raise SimulatorError(f"a rule in {owner} sets {ruled[0]!r}; vary what that rule is made of")
    require(owner, "parameter, species or compartment", names, settable(runner))


def readable(runner: Any) -> list[str]:
    reactions = [name for name in runner.model.getReactionIds() if not name.startswith(OWN)]
    return list(dict.fromkeys([*species_ids(runner), *_quantities(runner), *reactions]))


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
        for species in _species_elements(runner)
        if (value := species.get("initialConcentration"))
        and (compartment := species.attrib["compartment"]) in varying
        and (name := species.attrib["id"]) not in taken
    }


def concentrations_in(runner: Any, compartments: Collection[str]) -> dict[str, str]:
    """The compartment of each species in these that stands for a concentration, and that no rule assigns."""
    ruled = set(runner.getAssignmentRuleIds())
    return {
        name: species.attrib["compartment"]
        for species in (_species_elements(runner) if compartments else ())
        if species.attrib["compartment"] in compartments
        and (name := species.attrib["id"]) not in ruled
        and not runner.getHasOnlySubstanceUnits(name)
    }


def _species_elements(runner: Any) -> list[ElementTree.Element]:
    return ElementTree.fromstring(runner.getSBML()).findall("*/{*}listOfSpecies/{*}species")
