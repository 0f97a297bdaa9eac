"""The routes behind the page's form for a new study. Both run a model's code, so both are POSTs: the operator's."""

from collections import Counter
from typing import Any

from fastapi import APIRouter

from hint_adaptive.errors import HintError, SpecError
from hint_adaptive.service import choosing, outlining
from hint_adaptive.service.access import TheRegistry
from hint_adaptive.service.choosing import ModelChoice
from hint_adaptive.service.documents import NewStudy, StudyStatus
from hint_adaptive.service.examples import EXAMPLES, Example
from hint_adaptive.service.outlining import Suggestion
from hint_adaptive.service.registry import Registry
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.spec import Study
from hint_adaptive.study.validation import Frozen, checked

router = APIRouter(prefix="/v1", include_in_schema=False)

_SHOWN_KEYS = ("end_time", "outputs", "array")
"""Those that a model leaves to be guessed."""
_SHOWN_SETTINGS = {"budget", "seed", "timeout", "prior", "constraints", "description"}


class Draft(Frozen):
    """What the form starts with."""

    name: str
    kind: str
    parameters: list[Suggestion]
    settings: dict[str, Any]
    keys: dict[str, Any]
    files: dict[str, str]
    function: str | None
    functions: list[str]
    problem: str | None
    """Why the model cannot be loaded. The rest is given all the same, so that it can be mended."""
    edited: bool | None
    """Whether a Python model's source differs from that of the study that it is drafted from."""


class Start(Frozen):
    model: ModelChoice
    parameters: list[tuple[str, Any]]
    """A list, because a browser reorders an object's keys if they are numbers."""
    settings: dict[str, Any]
    """A name and other settings, over those of the study `like`."""
    like: str | None = None
    replace: bool = False


@router.get("/examples")
def list_examples() -> dict[str, Example]:
    return EXAMPLES


@router.post("/drafts")
def draft_study(choice: ModelChoice, registry: TheRegistry) -> Draft:
    name, keys = choosing.chosen(choice, registry)
    record = registry.study(choice.study).record if choice.study else None
    source, before = choosing.source_of(keys), record and choosing.source_of(record.backend)
    settings = {key: Study.model_fields[key].default for key in _SHOWN_SETTINGS}
    if record:
        settings, known = record.study.model_dump(include=_SHOWN_SETTINGS), record.study.parameters
    elif choice.example:
        example = EXAMPLES[choice.example]
        settings, known = (
            settings | {"budget": example.budget, "description": example.question},
            example.parameters,
        )
    else:
        known = _latest_parameters(registry, keys) if choice.simulator else {}
    suggested, problem = [], None
    try:
        if not record or source != before:
            suggested = outlining.outline(keys, registry.stopping.is_set).suggestions
    except HintError as error:
        problem = str(error)
    return Draft(
        name=choice.study or name,
        kind=keys["kind"],
        parameters=_merged(known, suggested),
        settings=settings,
        keys={key: keys[key] for key in _SHOWN_KEYS if keys.get(key)},
        files=source.files if source else {},
        function=choosing.function_of(keys),
        functions=choosing.functions(source.files) if source else [],
        problem=problem,
        edited=source != before if before else None,
    )


@router.post("/drafts/start", status_code=201)
def start_draft(start: Start, registry: TheRegistry) -> StudyStatus:
    """Attaches the model, unless a simulator has it already, and starts the study."""
    name, keys = choosing.chosen(start.model, registry)
    if twice := [x for x, times in Counter(x for x, _ in start.parameters).items() if times > 1]:
        raise SpecError(f"the parameter {twice[0]!r:.80} is listed twice")
    kept = dict(start.parameters)
    settings: dict[str, Any] = {}
    if start.like:
        record = registry.study(start.like).record
        settings = record.study.model_dump() | {"sources": record.sources}
        groups = {group: [x for x in names if x in kept] for group, names in record.study.groups.items()}
        settings["groups"] = {group: names for group, names in groups.items() if names}
    with checked():
        new = NewStudy.model_validate(settings | start.settings | {"simulator": name, "parameters": kept})
    with registry.attached(name, keys) as simulator:
        return registry.create(
            new.model_copy(update={"simulator": simulator}), replace=start.replace
        ).status()


def _latest_parameters(registry: Registry, keys: dict[str, Any]) -> dict[str, Parameter]:
    """Ranges that someone has chosen for this simulator are better than a guess."""
    own = [record for record in registry.records() if record.backend == keys]
    return max(own, key=lambda record: record.created).study.parameters if own else {}


def _merged(known: dict[str, Parameter], suggested: list[Suggestion]) -> list[Suggestion]:
    """Beside known ranges, what the model has a value for is left to it."""
    own = {each.name: each for each in suggested}
    return [
        *(
            Suggestion(name=name, parameter=parameter, usual=own[name].usual if name in own else None)
            for name, parameter in known.items()
        ),
        *(
            each.model_copy(update={"parameter": None}) if known and each.usual else each
            for each in suggested
            if each.name not in known
        ),
    ]
