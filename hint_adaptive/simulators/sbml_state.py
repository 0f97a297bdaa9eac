"""Restates the parts of an SBML model that roadrunner resets or reads wrongly. The model's meaning is kept."""

from typing import Any
from xml.dom import minidom

OWN = "hint_adaptive_"
"""Starts every id that is added to a model."""
ARMED = f"{OWN}armed"
"""A parameter of models with delayed events. While it is 0, none of those is triggered."""
ALIAS = f"{OWN}alias_"
"""Before an id that roadrunner reads as its clock, this names a parameter with that id's value."""
HELD_UNTIL = f"{OWN}held_until"
"""A parameter of models with events and changing conditions. Until this time, triggers keep a held value."""
HELD = f"{OWN}held_"
TRIGGER = f"{OWN}trigger_"
"""Before an event's number, these name parameters with its trigger's held value and its real one, as 0 or 1."""
ELAPSED = f"{OWN}elapsed"
"""A parameter of models with delayed events that read the time. It follows the clock, and is set with it."""
_TIME = "http://www.sbml.org/sbml/symbols/time"
_CLOCK = f'<csymbol encoding="text" definitionURL="{_TIME}">t</csymbol>'
_MATHML = "http://www.w3.org/1998/Math/MathML"
_LISTS = (
    "listOfParameters",
    "listOfInitialAssignments",
    "listOfRules",
    "listOfConstraints",
    "listOfReactions",
    "listOfEvents",
)
_QUANTITIES = ("listOfParameters", "listOfSpecies", "listOfCompartments", "listOfReactions")
_TARGETS = {
    "initialAssignment": "symbol",
    "assignmentRule": "variable",
    "rateRule": "variable",
    "eventAssignment": "variable",
}


def restated(text: str, start: float = 0, switched: bool = False) -> str | None:
    """None if the model needs no change.

    Args:
        start: The model's time when roadrunner's clock reads 0.
        switched: Whether values are set in the middle of a run.
    """
    document = minidom.parseString(text)
    models = _find(document, "model")
    if not models:
        return None
    model = _Model(document, models[0])
    changes = [
        model.steps_as_events(),
        start != 0 and model.shift_time(start),
        switched and model.hold_triggers(),
        model.free_stoichiometries(),
        model.gate_delayed_events(),
        model.keep_time(),
        model.alias_times(),
    ]
    return document.toxml() if any(changes) else None


def _find(node: minidom.Document | minidom.Element, tag: str) -> list[minidom.Element]:
    """SBML's own elements, not an annotation's."""
    found = node.getElementsByTagNameNS("*", tag)
    return [element for element in found if "sbml.org/sbml/level" in (element.namespaceURI or "")]


def _clocks(node: minidom.Element) -> list[minidom.Element]:
    symbols = node.getElementsByTagNameNS(_MATHML, "csymbol")
    return [symbol for symbol in symbols if symbol.getAttribute("definitionURL") == _TIME]


class _Model:
    def __init__(self, document: minidom.Document, model: minidom.Element) -> None:
        self._document, self._model = document, model

    def steps_as_events(self) -> bool:
        """Events make each comparison with the time, so that the solver starts afresh at a step in an input.

        To cross it with a species at 0, it would need steps too short for the clock to show.
        """
        comparisons: list[Any] = [
            operator.parentNode
            for tag in ("assignmentRule", "rateRule", "kineticLaw")
            for place in _find(self._model, tag)
            for name in ("lt", "leq", "gt", "geq")
            for operator in place.getElementsByTagNameNS(_MATHML, name)
        ]
        names: dict[str, str] = {}
        for comparison in filter(_clocks, comparisons):
            if (text := comparison.toxml()) not in names:
                names[text] = f"{OWN}step_{len(names)}"
                self._follow(names[text], comparison)
            outcome = self._math(f"<apply><gt/><ci>{names[text]}</ci><cn>0</cn></apply>")
            comparison.parentNode.replaceChild(outcome.firstChild, comparison)
        return bool(names)

    def _follow(self, name: str, condition: Any) -> None:
        """Adds a parameter that is 1 while the condition holds, and otherwise 0."""
        self._add("listOfParameters", "parameter", id=name, value="0", constant="false")
        initial = self._add("listOfInitialAssignments", "initialAssignment", symbol=name)
        initial.appendChild(self._indicator([condition.cloneNode(True)]))
        for value, operator in enumerate(("not", "and")):
            event, trigger = (
                self._add("listOfEvents", "event", id=f"{name}_{value}"),
                self._element("trigger"),
            )
            if "level3" in (self._model.namespaceURI or ""):
                event.setAttribute("useValuesFromTriggerTime", "true")
                trigger.setAttribute("initialValue", "true")
                trigger.setAttribute("persistent", "true")
            math = event.appendChild(trigger).appendChild(self._math(f"<apply><{operator}/></apply>"))
            math.getElementsByTagName("apply")[0].appendChild(condition.cloneNode(True))
            assignments = event.appendChild(self._element("listOfEventAssignments"))
            assignment = assignments.appendChild(self._element("eventAssignment"))
            assignment.setAttribute("variable", name)
            assignment.appendChild(self._math(f"<cn>{value}</cn>"))

    def _indicator(self, condition: list[Any]) -> minidom.Element:
        math = self._math("<piecewise><piece><cn>1</cn></piece><otherwise><cn>0</cn></otherwise></piecewise>")
        for node in condition:
            math.getElementsByTagName("piece")[0].appendChild(node)
        return math

    def shift_time(self, start: float) -> bool:
        """Initial assignments and the first events are always worked out at 0 on roadrunner's clock."""
        clocks = _clocks(self._model)
        for clock in clocks:
            shifted = self._math(f"<apply><plus/><cn>{start!r}</cn></apply>").getElementsByTagName("apply")[0]
            assert clock.parentNode
            clock.parentNode.replaceChild(shifted, clock)
            shifted.appendChild(clock)
        return bool(clocks)

    def hold_triggers(self) -> bool:
        """roadrunner sees a trigger turn true only as it integrates, and not when a value is set."""
        formulas = [
            math
            for trigger in _find(self._model, "trigger")
            for math in trigger.getElementsByTagNameNS(_MATHML, "math")
        ]
        for number, math in enumerate(formulas):
            self._add("listOfParameters", "parameter", id=f"{HELD}{number}", value="0", constant="true")
            self._add("listOfParameters", "parameter", id=f"{TRIGGER}{number}", constant="false")
            rule = self._add("listOfRules", "assignmentRule", variable=f"{TRIGGER}{number}")
            rule.appendChild(self._indicator(list(math.childNodes)))
            held = self._math(
                f"<apply><gt/><piecewise><piece><ci>{TRIGGER}{number}</ci>"
                f"<apply><geq/>{_CLOCK}<ci>{HELD_UNTIL}</ci></apply></piece>"
                f"<otherwise><ci>{HELD}{number}</ci></otherwise></piecewise><cn>0</cn></apply>"
            )
            math.appendChild(held.getElementsByTagName("apply")[0])
        if formulas:
            self._add("listOfParameters", "parameter", id=HELD_UNTIL, value="-INF", constant="true")
        return bool(formulas)

    def free_stoichiometries(self) -> bool:
        """A stoichiometry that the model computes becomes a factor in the rate of a reaction of its own."""
        targets = {e.getAttribute(key) for tag, key in _TARGETS.items() for e in _find(self._model, tag)}
        computed = [
            (reaction, side, reference)
            for reaction in _find(self._model, "reaction")
            for side in (*_find(reaction, "listOfReactants"), *_find(reaction, "listOfProducts"))
            for reference in _find(side, "speciesReference")
            if reference.getAttribute("id") in targets - {""} or _find(reference, "stoichiometryMath")
        ]
        for number, (reaction, side, reference) in enumerate(computed):
            rate = (
                f"<ci>{reaction.getAttribute('id')}</ci>" if _find(reaction, "kineticLaw") else "<cn>0</cn>"
            )
            law = self._math(f"<apply><times/>{rate}</apply>")
            for node in self._take_stoichiometry(reference):
                law.getElementsByTagName("apply")[0].appendChild(node)
            flow = self._add("listOfReactions", "reaction", id=f"{OWN}flow_{number}", reversible="true")
            if reaction.hasAttribute("fast"):
                flow.setAttribute("fast", reaction.getAttribute("fast"))
            flow.appendChild(self._element(str(side.localName))).appendChild(side.removeChild(reference))
            flow.appendChild(self._element("kineticLaw")).appendChild(law)
            if not _find(side, "speciesReference"):
                reaction.removeChild(side)
        return bool(computed)

    def _take_stoichiometry(self, reference: minidom.Element) -> list[Any]:
        """Leaves a stoichiometry of 1, and returns the MathML of the one that was there."""
        if formulas := _find(reference, "stoichiometryMath"):
            math = reference.removeChild(formulas[0]).getElementsByTagNameNS(_MATHML, "math")[0]
        else:
            name, value = reference.getAttribute("id"), reference.getAttribute("stoichiometry") or "NaN"
            constant = reference.getAttribute("constant") or "false"
            self._add("listOfParameters", "parameter", id=name, value=value, constant=constant)
            reference.removeAttribute("id")
            math = self._math(f"<ci>{name}</ci>")
        reference.setAttribute("stoichiometry", "1")
        return list(math.childNodes)

    def gate_delayed_events(self) -> bool:
        """Loading or resetting queues the events that are due at the start, and nothing empties the queue."""
        delayed = [event for event in _find(self._model, "event") if _find(event, "delay")]
        formulas = [
            math
            for event in delayed
            for trigger in _find(event, "trigger")
            for math in trigger.getElementsByTagNameNS(_MATHML, "math")
        ]
        for math in formulas:
            gated = self._math(f"<apply><and/><apply><gt/><ci>{ARMED}</ci><cn>0</cn></apply></apply>")
            both = gated.getElementsByTagName("apply")[0]
            for node in list(math.childNodes):
                both.appendChild(node)
            math.appendChild(both)
        if formulas:
            self._add("listOfParameters", "parameter", id=ARMED, value="0", constant="true")
        return bool(formulas)

    def keep_time(self) -> bool:
        """After a delayed event, roadrunner tests the triggers with its clock set back to the start.

        One such as `time < 1` would fire. So the model reads a clock of its own while roadrunner's is behind.
        """
        places = (*_find(self._model, "listOfRules"), *_find(self._model, "listOfReactions"))
        clocks = [clock for place in (*places, *_find(self._model, "trigger")) for clock in _clocks(place)]
        if not clocks or not _find(self._model, "delay"):
            return False
        elapsed = f"<ci>{ELAPSED}</ci>"
        lag, rounding = f"<apply><minus/>{elapsed}{_CLOCK}</apply>", f"<apply><abs/>{elapsed}</apply>"
        behind = f"<apply><gt/>{lag}<apply><times/><cn>0.000001</cn>{rounding}</apply></apply>"
        for clock in clocks:
            now = self._math(
                f"<piecewise><piece>{elapsed}{behind}</piece><otherwise>{_CLOCK}</otherwise></piecewise>"
            )
            assert clock.parentNode
            clock.parentNode.replaceChild(now.getElementsByTagName("piecewise")[0], clock)
        self._add("listOfParameters", "parameter", id=ELAPSED, value="0", constant="false")
        self._add("listOfRules", "rateRule", variable=ELAPSED).appendChild(self._math("<cn>1</cn>"))
        return True

    def alias_times(self) -> bool:
        places = [place for tag in _QUANTITIES for place in _find(self._model, tag)]
        ids = {
            e.getAttribute("id")
            for place in places
            for e in place.childNodes
            if isinstance(e, minidom.Element)
        }
        times = sorted(name for name in ids if name.lower() == "time")
        for name in times:
            self._add("listOfParameters", "parameter", id=ALIAS + name, constant="false")
            rule = self._add("listOfRules", "assignmentRule", variable=ALIAS + name)
            rule.appendChild(self._math(f"<ci>{name}</ci>"))
        return bool(times)

    def _math(self, content: str) -> minidom.Element:
        parsed = minidom.parseString(f'<math xmlns="{_MATHML}">{content}</math>')
        return self._document.importNode(parsed.getElementsByTagName("math")[0], True)

    def _add(self, where: str, tag: str, **attributes: str) -> minidom.Element:
        lists = {node.localName: node for node in self._model.childNodes if isinstance(node, minidom.Element)}
        if where not in lists:
            # Level 2 prescribes the order of a model's lists.
            later = _LISTS[_LISTS.index(where) + 1 :]
            lists[where] = self._element(where)
            self._model.insertBefore(lists[where], next((lists[n] for n in later if n in lists), None))
        element = self._element(tag)
        for key, value in attributes.items():
            element.setAttribute(key, value)
        lists[where].appendChild(element)
        return element

    def _element(self, tag: str) -> minidom.Element:
        prefix = f"{self._model.prefix}:" if self._model.prefix else ""
        return self._document.createElementNS(self._model.namespaceURI, prefix + tag)
