// The tab that lists a study's runs, and why any failed.

const evaluationsView = (status) => counted(view(status, "/views/evaluations", { failed: place().failed, before: place().before }));

const traceback = (calls, message) =>
  h("pre", { class: "traceback" },
    calls.map(({ file, line, code }) => [`${file}, line ${line}\n`, code && h("b", {}, `    ${code}\n`)]),
    h("span", {}, message));

const causeBlock = (status) => ({ count: times, where, message, point, traceback: calls, advice, kind }) =>
  h("div", { class: "cause" },
    h("h3", {}, `${count(times)} failed: ${where}`),
    traceback(calls, message),
    hint(`First at ${pointInWords(point)}`),
    h("p", {}, advice),
    isOperator() && kind === "timeout" && timeoutForm(status));

function evaluationRows({ run, seed, values, failure }, inputs) {
  const open = state.unfolded?.[`run ${run}`];
  const toggle = () => update({ unfolded: { ...state.unfolded, [`run ${run}`]: !open } });
  const cell = (value, k) => h("td", { title: value !== null && String(value), class: k === inputs && "first-output" }, value === null ? "–" : inBrief(value));
  return [
    h("tr", { class: failure && "lost" },
      h("td", {}, run),
      h("td", {}, failure ? button("failed", toggle, { class: "quiet", "aria-expanded": String(Boolean(open)), "aria-label": `Why run ${run} failed` }) : "done"),
      values.map(cell), h("td", {}, seed)),
    failure && open && h("tr", {}, h("td", { colspan: values.length + 3 }, traceback(failure.traceback, failure.message))),
  ];
}

function evaluationsCard({ evaluations, parameters, outputs, rows, newer, older }, status) {
  const { failed } = place();
  const onchange = (event) => (location.hash = link({ failed: event.target.value, before: null }));
  const pager = (label, before, left) => left > 0 && h("a", { href: link({ before }), class: "button" }, `${label} (${count(left)})`);
  return card("runs", "Evaluations, the latest first",
    choiceOf({ value: failed ?? "", onchange, "aria-label": "Which evaluations" }, [["", "All"], ["true", "Only those that failed"]]),
    rows.length
      ? h("div", { class: "scrolls", tabindex: 0 }, h("table", { class: "plain" },
        headings("Run", "Result", ...parameters, ...outputs, "Seed"),
        h("tbody", {}, rows.map((row) => evaluationRows(row, parameters.length)))))
      : h("p", { class: "empty" }, failed ? "No evaluation has failed." : "No evaluation has ended yet."),
    h("div", { class: "controls" },
      pager("Back to the latest", null, newer),
      pager("Earlier", String(rows.at(-1)?.run), older),
      evaluations < status.evaluations && h("small", {}, `As of ${count(evaluations)} evaluations.`)));
}

const evaluationsTab = {
  title: "Evaluations",
  needsNoOutput: true,
  wants: (status) => [evaluationsView(status)],
  show(status) {
    const asked = evaluationsView(status);
    const { data } = asked.held;
    if (!data) return awaited(asked);
    return h("div", { class: "column tab" },
      h("div", {}, data.causes.length > 0 && card("causes", "Why runs failed", null, data.causes.map(causeBlock(status)))),
      evaluationsCard(data, status));
  },
};
