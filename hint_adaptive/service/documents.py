"""What the service and its client send each other, and the service's limits."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from hint_adaptive.errors import HintError, SimulatorError, SpecError, StoreError
from hint_adaptive.simulators.snapshot import Snapshot
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.results import FailureGroup, Region, Verdict
from hint_adaptive.study.runs import MAX_ASKED, LateRun, Run
from hint_adaptive.study.spec import MAX_EVALUATIONS, Study
from hint_adaptive.study.validation import Frozen, Number, Whole, is_unicode

MAX_BODY_BYTES = 4_000_000
MAX_NESTING = 32
MAX_STUDIES = 500
MAX_SIMULATORS = 500
MAX_NAME_BYTES = 200

State = Literal["running", "paused", "finished", "failed"]
Role = Literal["operator", "reader"]


class ServiceError(HintError):
    """The service cannot be started or reached, or refuses a request."""


class UnauthorizedError(ServiceError):
    """The token is missing or wrong."""


class ForbiddenError(ServiceError):
    """The token can only read."""


class NotFoundError(ServiceError):
    """There is no such study or simulator."""


class ConflictError(ServiceError):
    """The name is taken, a limit is reached, or the study's state does not allow it."""


ERRORS: dict[type[HintError], tuple[int, str]] = {
    UnauthorizedError: (401, "unauthorized"),
    ForbiddenError: (403, "forbidden"),
    NotFoundError: (404, "not_found"),
    ConflictError: (409, "conflict"),
    SpecError: (422, "invalid"),
    SimulatorError: (422, "simulator"),
    StoreError: (507, "store"),
}
"""Each error's HTTP status and code. The client raises the same class again."""


class Problem(Frozen):
    """The body of every error."""

    error: str = Field(description="A fixed code, such as not_found, conflict, invalid or simulator.")
    detail: str = Field(description="What was wrong, for a person to read.")


def check_json(value: Any, path: tuple[str | int, ...] = ()) -> None:
    """Refuses JSON that parses, but could not be stored or sent back."""
    if len(path) > MAX_NESTING:
        raise SpecError(f"{path[0]!s:.80}: is nested more than {MAX_NESTING} deep")
    if isinstance(value, str) and not is_unicode(value):
        raise SpecError(f"{'.'.join(map(str, path)) or 'the body':.200}: {value!r:.80} is not valid Unicode")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            check_json(key, path)
            check_json(item, (*path, key))


def _file_name(name: str) -> str:
    plain = name.isprintable() and name == name.strip() and not name.startswith(".")
    if not plain or {"/", "\\"} & set(name) or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise ValueError(
            f"must be 1 to {MAX_NAME_BYTES} bytes of printable text with no slash, no dot at its start "
            f"and no space at either end, not {name!r:.80}"
        )
    return name


Name = Annotated[
    str,
    AfterValidator(_file_name),
    Field(description="Printable text with no slash, no dot at its start and no space at either end."),
]


class NewSimulator(BaseModel):
    """A name, and the keys of a study file's `[simulator]` table."""

    model_config = ConfigDict(extra="allow")

    name: Name
    kind: str = Field(
        description="python, command, umbridge, sbml, fmu, external, or an installed package's kind."
    )


class SimulatorInfo(Frozen):
    name: str
    kind: str
    keys: dict[str, Any] = Field(description="Empty for the read-only token, as they may hold secrets.")
    studies: list[str] = Field(description="The studies that were started under this name.")


Cell = float | str | None


class RunsFile(Frozen):
    """Where a client read a table of runs, so that remarks can name its lines."""

    name: str = Field(max_length=1000)
    places: list[str]
    unit: Literal["line", "row"]


class NewStudy(Study):
    """A study's settings. A budget of null runs until the study is paused."""

    name: Name
    simulator: Name
    sources: SkipJsonSchema[dict[str, Snapshot]] = Field(default={}, repr=False)
    """The files of its readout functions, from a client on another machine."""
    runs: dict[str, list[Cell]] | list[dict[str, Cell]] | None = Field(
        default=None,
        repr=False,
        description="Runs made elsewhere, to start from: a list for each parameter and each output, or an "
        "object for each run. Null is a gap.",
    )
    runs_file: SkipJsonSchema[RunsFile | None] = Field(default=None, repr=False)


class StudyChange(Frozen):
    """A key that is left out stays as it is."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1})

    budget: Whole | None = Field(
        None, ge=1, le=MAX_EVALUATIONS, description="Evaluations in all; null for no end."
    )
    timeout: Number | None = Field(
        None, gt=0, allow_inf_nan=False, description="Seconds for one run, those under way included."
    )

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give a budget, a timeout or both")
        return self


class Ask(Frozen):
    n: Whole = Field(default=1, ge=0, le=MAX_ASKED, description="How many runs.")


class AskedRuns(Frozen):
    runs: list[Run]
    pending: int = Field(description="The runs that have been handed out and not told, these included.")
    state: State


class RunResult(Frozen):
    id: Whole
    outputs: Any = Field(
        default=None, description="A number, or names to numbers or lists; null if it failed."
    )
    failure: str | None = Field(default=None, description="Why it failed, in place of outputs.")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if "outputs" not in self.model_fields_set and not self.failure:
            raise ValueError("give the run's outputs, or its failure")
        return self


class RunResults(Frozen):
    results: list[RunResult]


class TellReceipt(Frozen):
    stored: int
    repeated: int = Field(description="Those that had been told before, with the same result.")
    pending: int


class Headline(Frozen):
    """The gist of the latest ranking of the first output."""

    outputs: list[str] = []  # noqa: RUF012
    leaders: list[tuple[str, str]] = Field(
        default=[], description="The best three pairs that were seen to interact."
    )
    settled: float = 0


class FocusRound(Frozen):
    planned: int
    finished: int


class StudyStatus(Headline):
    name: str
    state: State
    message: str | None = Field(default=None, description="Why it failed, or what else there is to know.")
    evaluations: int = 0
    failures: int = 0
    budget: int | None = None
    per_second: float | None = Field(
        default=None, description="Evaluations a second since it last started; null unless it is running."
    )
    seconds_left: float | None = Field(
        default=None, description="At the pace since it last started; null if unknown."
    )
    late: list[LateRun] = Field(
        default=[],
        description="Up to ten runs, oldest first, that are taking unusually long; for an external simulator, "
        "that have not been told.",
    )
    focus: FocusRound | None = Field(
        default=None, description="The runs of the latest focus since the service started, once planned."
    )
    simulator: str | None = None
    created: datetime | None = None
    parameters: dict[str, Parameter] = {}  # noqa: RUF012
    settings: dict[str, Any] = Field(default={}, description="The seed, the strategy and the other settings.")


class MapDocument(Frozen):
    """(100, 100) cells in SD units, indexed [along the first parameter][along the second]."""

    pair: tuple[str, str]
    output: str
    evaluations: int
    magnitude: list[list[float | None]] = Field(description="Null where the simulator has only failed.")
    signed: list[list[float | None]]


class PairRegions(Frozen):
    pair: tuple[str, str]
    verdict: Verdict
    regions: list[Region]


class RegionsDocument(Frozen):
    output: str
    evaluations: int
    pairs: list[PairRegions] = Field(description="The pairs that have a region, best first.")


class FailuresDocument(Frozen):
    evaluations: int
    failures: int
    groups: list[FailureGroup]


class ServiceInfo(Frozen):
    version: str
    role: Role = Field(description="What the request's token may do.")
    workers: int
