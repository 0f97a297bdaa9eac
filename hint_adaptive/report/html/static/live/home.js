// The list of studies and simulators.

function studyRow(study) {
  const { name, state: now, evaluations, budget, failures, seconds_left: left, message, leaders } = study;
  const pairs = leaders.map((pair) => h("span", { class: "chip" }, pairName(pair)));
  return h("tr", {},
    h("td", {}, studyLink(name), h("div", {}, stateBadge(now))),
    h("td", {}, count(evaluations),
      h("small", {}, budget && ` of ${count(budget)}`, failures > 0 && `, ${count(failures)} failed`, left > 0 && !isStale() && `, about ${duration(left)} left`),
      progress(study)),
    h("td", {}, now !== "failed" && pairs, message && h("small", { class: "clipped" }, message)));
}

function simulatorRow({ name, kind, studies }) {
  const detach = () => confirm(`Detach “${name}”? Its studies have their own copy, and go on.`) &&
    act(null, () => call(`simulators/${encodeURIComponent(name)}`, "DELETE"));
  return h("tr", {},
    h("td", {}, h("b", {}, name), " ", h("small", {}, kind)),
    h("td", {}, studies.map((each) => [studyLink(each), " "])),
    h("td", { class: "actions" }, isOperator() && [
      linkTo("New study", { new: "simulator", pick: name }, { class: "quiet", "aria-label": `New study on ${name}` }),
      button("Detach", detach, { class: "quiet", "aria-label": `Detach ${name}` })]));
}

const firstSteps = () =>
  card("first-steps", "Start your first study", null,
    h("p", {}, "A study runs your model at many values of its parameters, and finds the pairs in which the effect of one depends on the other."),
    h("div", { class: "choices" }, ["code", "path", "example"].map((source) =>
      linkTo([h("b", {}, SOURCES[source].title), h("small", {}, SOURCES[source].about)], { new: source }))),
    hint("Or from a terminal: ", h("code", {}, "hint-adaptive init model.py:simulate"), " and then ", h("code", {}, "hint-adaptive submit study.toml")));

function homePage() {
  const { studies, simulators } = state;
  if (!studies) return loading();
  const tools = [
    studies.length > 1 && linkTo("Compare two", { compare: studies[0].name }, { class: "button" }),
    isOperator() && linkTo("New study", { new: "code" }, { class: "button primary" }),
  ];
  return h("div", { class: "column" },
    h("h1", {}, "Where parameters interact"),
    studies.length
      ? card("studies", "Studies", tools, h("table", {}, headings("Study", "Evaluations", "Leading pairs"), h("tbody", {}, studies.map(studyRow))))
      : isOperator() ? firstSteps() : h("p", { class: "empty card" }, "No studies yet. Only the service's operator can start one."),
    simulators.length > 0 && card("simulators", "Simulators", null,
      hint("The models that are attached to this service. Each study keeps its own copy."),
      h("table", {}, headings("Simulator", "Studies", ""), h("tbody", {}, simulators.map(simulatorRow)))));
}
