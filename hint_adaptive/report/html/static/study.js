// A study's views, for the live page and the report alike.

const FIRST_ROWS = 10;
const MORE_ROWS = 50;
const SCORES = { share: "Share of variance", local: "Local score", global: "Global score" };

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
  const imported = ranking?.imported > 0 && stat("Imported runs", count(ranking.imported));
  // A table alone confirms and settles nothing.
  if (imported && !evaluations) return h("dl", { class: "stats" }, imported);
  return h("dl", { class: "stats" },
    stat("Evaluations", h("span", { id: "evaluations" }, count(evaluations)), budget && h("small", {}, ` of ${count(budget)}`)),
    imported,
    stat("Failed", count(failures)),
    stat("Confirmed pairs", ranking ? [count(confirmed), h("small", {}, ` of ${count((size * (size - 1)) / 2)}`)] : "–"),
    stat("Ranking settled", ranking ? `${Math.round(100 * ranking.settled)}%` : "–",
      ranking && ranking.evaluations < evaluations && h("small", {}, ` as of ${count(ranking.evaluations)}`)));
}

function findingsCard({ output, findings: { headline, leaders, sureness, next } }) {
  const block = (title, ...body) => h("div", {}, h("h3", {}, title), body);
  const leader = ({ pair, text }) =>
    block(h("a", { href: link({ first: pair[0], second: pair[1] }), onclick: revealPair }, pairName(pair)), h("p", {}, text));
  return card("findings", state.printing ? `What was found for ${output}` : "What was found", null,
    h("p", { class: "headline" }, headline),
    hint("Two parameters interact when the effect of one depends on the value of the other."),
    h("div", { class: "parts" }, leaders.map(leader)),
    h("div", { class: "parts advice" },
      sureness && block("How sure", h("p", {}, sureness)),
      next.length > 0 && block("What to do next", h("ul", {}, next.map((step) => h("li", {}, step))))));
}

const scoreCell = ({ bar: [score, low, high], text, interval }) =>
  h("td", { class: "score" },
    h("b", {}, text), " ", h("small", {}, interval),
    h("div", { class: "bar" },
      h("i", { style: `left:${percent(low)};width:${percent(high - low)}` }),
      h("b", { style: `left:${percent(score)}` })));

const effectBadge = ({ verdict, effect }) => verdict !== "not_seen" && badge(effect ?? "sign_unclear");

function rankingRow(row, rank, chosen) {
  const [first, second] = row.pair;
  const current = samePair(row.pair, chosen);
  const onclick = (event) => event.ctrlKey || event.metaKey || choosePair(row.pair);
  return h("tr", { class: current && "current", onclick },
    h("td", { class: "rank" }, rank),
    h("td", {},
      h("a", { href: link({ first, second }), "aria-current": current && "true" }, pairName(row.pair)),
      h("div", {}, badge(row.verdict), " ", effectBadge(row), " ", row.negligible && badge(row.scores.local.bar[0] ? "local_only" : "negligible"))),
    Object.keys(SCORES).map((by) => scoreCell(row.scores[by])));
}

function rankingCard(ranking, chosen, tools) {
  const by = Object.hasOwn(SCORES, place().by) ? place().by : "local";
  const { filter = "", rows: limit = FIRST_ROWS } = state.printing ? { rows: Infinity } : state;
  const ordered = [...ranking.rows].sort((a, b) => a.scores[by].place - b.scores[by].place);
  const searchable = ordered.length > FIRST_ROWS;
  const words = searchable ? filter.toLowerCase().split(/\s+/) : [];
  const matching = ordered
    .map((row, index) => [row, index + 1])
    .filter(([row]) => words.every((word) => pairName(row.pair).toLowerCase().includes(word)));
  const size = ranking.parameters.length;
  const unseen = (size * (size - 1)) / 2 - ordered.length;
  const sorter = ([order, label]) =>
    h("th", { "aria-sort": by === order && "descending" },
      button(label, () => (location.hash = link({ by: order })), { class: "sorter" }));
  return card("ranking", "Ranking",
    [searchable && h("input", { type: "search", placeholder: "Find a parameter", "aria-label": "Find a parameter",
      value: filter, oninput: (event) => update({ filter: event.target.value }) }), tools],
    ordered.length > 0 && h("table", {},
      h("thead", {}, h("tr", {}, h("th", { class: "rank" }, "#"), h("th", {}, "Pair"), Object.entries(SCORES).map(sorter))),
      h("tbody", {}, matching.slice(0, limit).map(([row, rank]) => rankingRow(row, rank, chosen)))),
    matching.length > limit &&
      button(`Show more (${count(matching.length - limit)} left)`, () => update({ rows: limit + MORE_ROWS }), { class: "more" }),
    searchable && !matching.length && hint("No interacting pair has such a name."),
    unseen > 0 && hint(ordered.length
      ? `No interaction was seen in ${count(unseen)} other ${unseen > 1 ? "pairs" : "pair"}.`
      : ranking.outputs.length ? "No interaction has been seen." : "No evaluation has given an output."),
    ordered.length > 0 && [hint("Small figures and pale bars are 95% intervals."), definitions(ranking.terms)]);
}

// After the first, each line opens with its subject.
function explanationLine(line, index) {
  const [subject] = (index && line.match(/^[^:,]+(?=[:,])/)) || [""];
  return h("p", {}, h("b", {}, subject), line.slice(subject.length));
}

const figureTools = (drawn, saving) => [saving(drawn.kind, drawn), copyButton("Copy caption")];

const figureCard = (drawn, saving, title = drawn.title, ...more) =>
  card(drawn.kind, title, figureTools(drawn, saving), picture(drawn, title), more, caption(drawn));

const fileName = (name, ending) => `${state.study}-${name}.${ending}`;

// The byte-order mark makes a spreadsheet read it as UTF-8.
const csvButton = (name, title, csv) =>
  button("CSV", () => saveAs(fileName(name, "csv"), new Blob(["\uFEFF", csv], { type: "text/csv" })),
    { class: "quiet", "aria-label": `Save “${title}” as CSV` });

function tableCard({ name, title, note, headings: names, rows, csv }) {
  const limit = state.printing || state.unfolded?.[name] || rows.length <= 2 * FIRST_ROWS ? Infinity : FIRST_ROWS;
  const unfold = () => update({ unfolded: { ...state.unfolded, [name]: true } });
  return card(`table-${name.replace(/\s/g, "_")}`, title, csvButton(name, title, csv),
    h("div", { class: "scrolls" }, h("table", { class: "plain" }, headings(...names),
      h("tbody", {}, rows.slice(0, limit).map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell))))))),
    rows.length > limit && button(`Show all ${count(rows.length)}`, unfold, { class: "more" }),
    note && hint(note));
}

// The first list stands beside the ranking, and the second below both.
function pairCards(chosen, { pair: view, explanation, missing, saving, focusOn, focusNote, pairNote }) {
  if (!view) return [card("pair", chosen ? pairName(chosen) : "Map", null, h("p", { class: "empty" }, missing))];
  const of = (title) => `${pairName(view.pair)}: ${title.toLowerCase()}`;
  const named = (drawn, ...more) => figureCard(drawn, saving, of(drawn.title), more);
  const { map, magnitude, surface, peak, over_time: overTime } = view.pictures;
  const drawn = (state.magnitude && !state.printing && magnitude) || map || magnitude;
  const peakWords = [h("p", {}, view.peak),
    view.held && h("details", { open: state.printing }, h("summary", {}, "The other parameters there"), hint(view.held))];
  return [[
    card("pair", pairName(view.pair), figureTools(drawn, saving),
      h("p", {}, view.finding),
      mapPicture(view, drawn.kind, focusOn),
      focusNote,
      h("ol", { class: "regions", "aria-label": "Regions" }, view.regions.map((region) => h("li", {}, region))),
      magnitude && hint("The sign depends on other parameters, so it partly cancels in a map of the sign. ",
        map && button(drawn === map ? "Show the size" : "Show the sign", () => update({ magnitude: drawn === map }))),
      caption(drawn)),
    state.printing && map && magnitude && named(magnitude),
    surface && named(surface),
  ], [
    peak ? named(peak, peakWords) : view.peak && card("peak", of("The peak"), null, peakWords, pairNote),
    overTime && named(overTime),
    explanation && card("explanation", of("Explanation"), null, explanation.split("\n").map(explanationLine)),
  ]];
}

const part = (id, title, ...cards) => [h("h2", { id, class: "part" }, title), h("div", { class: "gallery" }, cards)];

const overviewPart = ({ pictures, tables }, saving) =>
  part("overview", "The model as a whole", pictures.map((drawn) => figureCard(drawn, saving)), tables.map(tableCard));

const recordPart = ({ tables, methods, reference, terms }) =>
  part("record", "How it was found", tables.map(tableCard),
    card("methods", "Methods, for a paper", copyButton("Copy"), h("div", { class: "pasted" }, h("p", {}, methods), hint(reference))),
    card("terms", "What the words mean", null, definitions(terms)));

function outputChooser(outputs, { output, about }) {
  const onchange = (event) => (location.hash = link({ output: event.target.value }));
  return h("div", { class: "outputs" },
    outputs.length > 1 && h("label", {}, "Output ",
      h("select", { value: output, onchange }, outputs.map((name) => h("option", { value: name }, name)))),
    about && hint(about));
}

// `source` holds the views, and what its owner adds: `saving(kind, picture)` gives a figure's download buttons.
// `overview` and `record` may be left out, and so may `pairs`: a source for each pair that is printed.
function studyViews(source) {
  const { ranking, matrix, outputs, saving, rankingTools, overview, record, pairs } = source;
  const chosen = chosenPair(ranking);
  const [beside, below] = state.printing && pairs ? [pairs.map((each) => pairCards(each.pair.pair, each))] : pairCards(chosen, source);
  return [
    outputChooser(outputs, ranking),
    findingsCard(ranking),
    h("div", { class: "columns" },
      h("div", { class: "column overview" },
        rankingCard(ranking, chosen, rankingTools),
        card("matrix", "All pairs", matrix && figureTools(matrix, saving),
          matrix ? [matrixPicture(matrix, ranking, chosen, choosePair), caption(matrix)] : h("p", { class: "empty" }, "Drawing…")),
        card("notes", "How the model behaved", null, ranking.notes.map((note) => h("p", {}, note)))),
      h("div", { class: "column" }, beside)),
    h("div", { class: "gallery" }, below),
    overview && overviewPart(overview, saving),
    record && recordPart(record),
  ];
}
