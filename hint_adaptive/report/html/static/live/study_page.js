// One study: its heading, its progress, and the tab on show.

const TABS = { pairs: pairsTab, overview: overviewTab, evaluations: evaluationsTab, record: recordTab };

// With no output to rank, the failures are all that there is to see.
function chosenTab(status, ranking) {
  const { tab } = place();
  if (Object.hasOwn(TABS, tab)) return tab;
  return ranking && !ranking.outputs.length && status.failures > 0 ? "evaluations" : "pairs";
}

function* studyWants() {
  const { status } = state;
  if (!status?.created) return;
  yield rankingView(status, place().output);
  const ranking = rankingView(status, place().output).held.data;
  const tab = TABS[chosenTab(status, ranking)];
  if (tab.needsNoOutput || ranking?.outputs.length) yield* tab.wants(status, ranking);
}

function studyActions(status) {
  const { name, created } = status;
  return h("div", { class: "actions" },
    created && [
      download("Report (HTML)", "report.html", "/report.html"),
      download("Evaluations (CSV)", "evaluations.csv", "/evaluations.csv"),
      linkTo("Compare", { compare: name }, { class: "quiet" }),
    ],
    isOperator() && [
      created && [linkTo("Clone", { new: "clone", like: name }, { class: "quiet" }), linkTo("Replace the model", { new: "mend", like: name }, { class: "quiet" })],
      button("Delete", () => deleteStudy(status), { class: "quiet danger" }),
    ]);
}

function pace({ state: now, per_second: perSecond, seconds_left: left, budget }) {
  if (now !== "running" || isStale()) return null;
  const [number, unit] = perSecond ? speed(perSecond) : ["–"];
  return h("dl", { class: "stats", id: "pace" },
    stat("Speed", number, unit && h("small", {}, ` ${unit}`)),
    stat("Time left", !budget ? "no end" : left ? [h("small", {}, "about "), duration(left)] : "–"));
}

function lateCard(status) {
  const row = ({ id, since, parameters }) =>
    h("tr", {}, h("td", {}, id), h("td", {}, new Date(since).toLocaleString()), h("td", {}, pointInWords(parameters)));
  return card("late", "Runs that the study is waiting for", null,
    h("table", { class: "plain" }, headings("Run", "Since", "At"), h("tbody", {}, status.late.map(row))),
    isOperator() && timeoutForm(status));
}

function messageBanner({ name, state: now, message, late, created }) {
  // A running study's message only names its late runs.
  if (!message || (now === "running" && late.length)) return null;
  return [
    h("p", { class: `banner ${now === "failed" ? "bad" : ""}` }, message),
    isOperator() && now === "failed" && created && h("p", { id: "replacing" },
      linkTo("Mend the model", { new: "mend", like: name }, { class: "button primary" }), " ",
      h("small", {}, "Try again is for a cause outside the model: it does not take an edit to the model's files.")),
  ];
}

function tabbed(status) {
  const asked = rankingView(status, place().output);
  const ranking = asked.held.data;
  const current = chosenTab(status, ranking);
  const behind = ranking && ranking.evaluations < status.evaluations;
  const tabLink = ([tab, { title }]) =>
    h("a", { href: link({ tab, failed: null, before: null }), "aria-current": tab === current && "page" }, title,
      tab === "evaluations" && status.failures > 0 && h("span", { class: "badge failed" }, ` ${count(status.failures)} failed`));
  return [
    h("div", {}, h("div", { class: "figures" }, stats(status, ranking), pace(status)), progress(status)),
    h("div", {}, status.late.length > 0 && lateCard(status)),
    h("nav", { class: "tabs", "aria-label": "Views of the study" }, Object.entries(TABS).map(tabLink),
      h("small", { id: "results-age" }, ranking && `Results as of ${count(ranking.evaluations)} evaluations`)),
    h("div", { id: `tab-${current}`, class: `tabbed ${behind && status.state !== "running" ? "outdated" : ""}` }, TABS[current].needsNoOutput || ranking?.outputs.length
      ? TABS[current].show(status, ranking)
      : awaited(asked, ranking ? "No evaluation has given an output yet." : "Loading the results…")),
  ];
}

function studyPage() {
  const { status, gone, trouble } = state;
  if (gone) return h("p", { class: "empty card", id: "gone" }, `It may have been deleted: ${trouble}. `, linkTo("All studies", {}));
  if (!status) return loading();
  return [
    h("div", { class: "heading" },
      h("div", {}, h("h1", {}, status.name, " ", stateBadge(status.state)),
        status.created && hint(`${Object.keys(status.parameters).length} parameters · simulator ${status.simulator}`),
        status.settings.description && h("p", {}, status.settings.description)),
      isOperator() && status.created && controls(status)),
    studyActions(status),
    h("div", {}, messageBanner(status)),
    status.created && tabbed(status),
  ];
}
