// A study's views, for the live page and the report alike.

const FIRST_ROWS = 10;
const MORE_ROWS = 50;

function chosenPair(ranking) {
  const { first, second } = place();
  return first && second ? [first, second] : ranking?.rows[0]?.pair;
}

// In a narrow window the pair lies below the fold, and a keyboard should not have to cross the table to it.
function revealPair() {
  const title = document.getElementById("pair-title");
  const { top } = title.getBoundingClientRect();
  title.focus({ preventScroll: true });
  if (top < 0 || top > innerHeight / 2) title.scrollIntoView();
}

function choosePair([first, second]) {
  location.hash = link({ first, second });
  revealPair();
}

const stat = (label, value, ...more) => h("div", {}, h("dt", {}, label), h("dd", {}, value, more));

function stats({ evaluations, failures, budget }, ranking) {
  const confirmed = ranking?.rows.filter((row) => row.verdict === "confirmed").length;
  const size = ranking?.parameters.length;
  return h("dl", { class: "stats" },
    stat("Evaluations", h("span", { id: "evaluations" }, count(evaluations)), budget && h("small", {}, ` of ${count(budget)}`)),
    stat("Failed", count(failures)),
    stat("Confirmed pairs", ranking ? [count(confirmed), h("small", {}, ` of ${count((size * (size - 1)) / 2)}`)] : "–"),
    stat("Ranking settled", ranking ? `${Math.round(100 * ranking.settled)}%` : "–",
      ranking && ranking.evaluations < evaluations && h("small", {}, ` as of ${count(ranking.evaluations)}`)));
}

const scoreCell = ([score, low, high], text, interval) =>
  h("td", { class: "score" },
    h("b", {}, text), " ", h("small", {}, interval),
    h("div", { class: "bar" },
      h("i", { style: `left:${percent(low)};width:${percent(high - low)}` }),
      h("b", { style: `left:${percent(score)}` })));

const effectBadge = ({ verdict, effect }) => verdict !== "not_seen" && badge(effect ?? "sign_unclear");

function rankingRow(row, rank, chosen) {
  const [first, second] = row.pair;
  const [local, low, high] = row.local;
  const current = samePair(row.pair, chosen);
  const onclick = (event) => event.ctrlKey || event.metaKey || choosePair(row.pair);
  return h("tr", { class: current && "current", onclick },
    h("td", { class: "rank" }, rank),
    h("td", {},
      h("a", { href: link({ first, second }), "aria-current": current && "true" }, pairName(row.pair)),
      h("div", {}, badge(row.verdict), " ", effectBadge(row))),
    scoreCell(row.local.map((cells) => cells / 100), local, high > low && `${low} to ${high}`),
    scoreCell(row.bar, row.score, row.interval));
}

function rankingCard(ranking, chosen, tools) {
  const by = place().by ?? "local";
  const { filter = "", rows: limit = FIRST_ROWS } = state;
  const ordered = by === "global" ? [...ranking.rows].sort((a, b) => a.place - b.place) : ranking.rows;
  const searchable = ordered.length > FIRST_ROWS;
  const words = searchable ? filter.toLowerCase().split(/\s+/) : [];
  const matching = ordered
    .map((row, index) => [row, index + 1])
    .filter(([row]) => words.every((word) => pairName(row.pair).toLowerCase().includes(word)));
  const size = ranking.parameters.length;
  const unseen = (size * (size - 1)) / 2 - ordered.length;
  const sorter = (order, label) =>
    h("th", { "aria-sort": by === order && "descending" },
      button(label, () => (location.hash = link({ by: order })), { class: "sorter" }));
  return card("ranking", "Ranking",
    [searchable && h("input", { type: "search", placeholder: "Find a parameter", "aria-label": "Find a parameter",
      value: filter, oninput: (event) => update({ filter: event.target.value }) }), tools],
    ordered.length > 0 && h("table", {},
      h("thead", {}, h("tr", {}, h("th", { class: "rank" }, "#"), h("th", {}, "Pair"),
        sorter("local", "Local score"), sorter("global", "Global score"))),
      h("tbody", {}, matching.slice(0, limit).map(([row, rank]) => rankingRow(row, rank, chosen)))),
    matching.length > limit &&
      button(`Show more (${count(matching.length - limit)} left)`, () => update({ rows: limit + MORE_ROWS }), { class: "more" }),
    searchable && !matching.length && hint("No interacting pair has such a name."),
    unseen > 0 && hint(ordered.length
      ? `No interaction was seen in ${count(unseen)} other ${unseen > 1 ? "pairs" : "pair"}.`
      : ranking.outputs.length ? "No interaction has been seen." : "No evaluation has given an output."));
}

// After the first, each line opens with its subject.
function explanationLine(line, index) {
  const [subject] = (index && line.match(/^[^:,]+(?=[:,])/)) || [""];
  return h("p", {}, h("b", {}, subject), line.slice(subject.length));
}

function pairCards(chosen, { pair: view, explanation, missing, saving, focusOn, focusNote }) {
  if (!view) return card("pair", chosen ? pairName(chosen) : "Map", null, h("p", { class: "empty" }, missing));
  const kind = state.magnitude && view.pictures.magnitude ? "magnitude" : "map";
  return [
    card("pair", pairName(view.pair), [badge(view.verdict), effectBadge(view), saving(kind, view.pictures[kind])],
      mapPicture(view, kind, focusOn),
      focusNote,
      h("ol", { class: "regions", "aria-label": "Regions" }, view.regions.map((region) => h("li", {}, region))),
      view.pictures.magnitude && hint("The sign depends on other parameters, so it partly cancels in the signed map. ",
        button(kind === "map" ? "Show the size" : "Show the sign", () => update({ magnitude: kind === "map" }))),
      hint(view.unit, " Colours are means over the other parameters; the contour is where the mean size passes the threshold.")),
    view.pictures.peak && card("peak", "Strongest point", saving("peak", view.pictures.peak),
      picture(view.pictures.peak, "The four outputs at the peak, beside the prediction from their separate effects"),
      h("p", {}, view.peak),
      view.held && h("details", {}, h("summary", {}, "The other parameters there"), hint(view.held))),
    !view.pictures.peak && view.peak && card("peak", "Strongest point", null, h("p", {}, view.peak)),
    explanation && card("explanation", "Explanation", null, explanation.split("\n").map(explanationLine)),
  ];
}

function outputChooser(outputs, { output, about }) {
  const onchange = (event) => (location.hash = link({ output: event.target.value }));
  return h("div", { class: "outputs" },
    outputs.length > 1 && h("label", {}, "Output ",
      h("select", { value: output, onchange }, outputs.map((name) => h("option", { value: name }, name)))),
    about && hint(about));
}

// `source` holds the views, and what its owner adds: `saving(kind, picture)` gives a figure's download buttons.
function studyViews(source) {
  const { ranking, matrix, outputs, saving, rankingTools } = source;
  const chosen = chosenPair(ranking);
  return [
    outputChooser(outputs, ranking),
    h("div", { class: "columns" },
      h("div", { class: "column overview" },
        rankingCard(ranking, chosen, rankingTools),
        card("matrix", "All pairs", matrix && saving("matrix", matrix),
          matrix ? matrixPicture(matrix, ranking, chosen, choosePair) : h("p", { class: "empty" }, "Drawing…")),
        card("notes", "How to read this", null, ranking.notes.map((note) => h("p", {}, note)), hint(ranking.legend))),
      h("div", { class: "column" }, pairCards(chosen, source))),
  ];
}
