// Two studies side by side: what differs in how they were run, their rankings, and one pair's two maps.

const COMPARED_ROWS = 20;
const pairKey = (pair) => JSON.stringify([...pair].sort());

function sides() {
  const { compare, versus, output } = place();
  const studies = (state.studies ?? []).filter((each) => each.created);
  const first = studies.find((each) => each.name === compare);
  const second = studies.find((each) => (versus ? each.name === versus : each !== first));
  return [first, second].filter(Boolean).map((status) => {
    const asked = rankingView(status, status.outputs.includes(output) ? output : null);
    return { status, asked, ranking: asked.held.data };
  });
}

// Every pair that either has seen, by its best place. Two studies may name a pair in either order.
function comparedPairs(both) {
  const found = new Map();
  both.forEach(({ ranking }, side) => ranking.rows.forEach((row) => {
    const key = pairKey(row.pair);
    const entry = found.get(key) ?? { pair: row.pair, rows: [null, null], place: Infinity };
    entry.rows[side] = row;
    found.set(key, { ...entry, place: Math.min(entry.place, row.scores.share.place) });
  }));
  return [...found.values()].sort((one, other) => one.place - other.place);
}

const varies = (ranking, pair) => pair.every((name) => ranking.parameters.includes(name));

function comparedMaps(both) {
  const pair = chosenPair({ rows: comparedPairs(both) });
  const maps = both.map(({ status, ranking }) => pair && ranking.outputs.length > 0 && varies(ranking, pair) &&
    following(view(status, "/views/pair", { output: ranking.output, first: pair[0], second: pair[1], brief: true }), ranking));
  return { pair, maps };
}

function* compareWants() {
  for (const { asked } of sides()) yield asked;
  const both = sides();
  if (both.length === 2 && both.every((each) => each.ranking)) yield* comparedMaps(both).maps.filter(Boolean);
}

function parameterInWords(parameter) {
  const { kind, low, high, text } = asRow({ parameter });
  const range = [low, high].some(Boolean) && `${low || "…"} to ${high || "…"}`;
  const weights = parameter.weights && `weights ${parameter.weights.join(", ")}`;
  return [kind === "value" ? `held at ${text}` : text, range, parameter.log && "log scale", parameter.integer && "whole numbers", weights].filter(Boolean).join(", ");
}

function facts({ simulator, budget, parameters, settings }) {
  const inWords = (value) => (value === null ? "none" : typeof value !== "object" ? String(value) : Object.keys(value).length ? JSON.stringify(value) : "none");
  return new Map([
    ["simulator", simulator],
    ["budget", budget ? count(budget) : "no end"],
    ...Object.entries(parameters).map(([name, parameter]) => [`parameter ${name}`, parameterInWords(parameter)]),
    ...Object.entries(settings).map(([key, value]) => [key.replaceAll("_", " "), inWords(value)]),
  ]);
}

function differencesCard(both) {
  const [one, other] = both.map(({ status, ranking }) => facts(status).set("output", ranking.output));
  const keys = [...new Set([...one.keys(), ...other.keys()])].filter((key) => one.get(key) !== other.get(key));
  return card("differences", "What differs", null, keys.length
    ? h("table", {}, headings("", ...both.map(({ status }) => status.name)),
      h("tbody", {}, keys.map((key) => h("tr", {}, h("td", {}, h("b", {}, key)), [one, other].map((each) => h("td", {}, each.get(key) ?? "left out"))))))
    : hint("They have the same parameters and settings, and a simulator of the same name."));
}

function comparedCell(row, ranking, pair) {
  if (!row) return h("td", {}, h("small", {}, varies(ranking, pair) ? "not seen" : "not in this study"));
  const score = (label, { text, interval }) => h("span", {}, `${label} `, h("b", {}, text), interval && h("small", {}, ` (${interval})`));
  return h("td", {}, h("div", { class: "scores" }, score("Share", row.scores.share), score("Global", row.scores.global)), badge(row.verdict), " ", effectBadge(row));
}

function pairsCard(both, chosen) {
  const entries = comparedPairs(both);
  const limit = state.unfolded?.compared ? Infinity : COMPARED_ROWS;
  const row = ({ pair, rows }) => h("tr", { class: pairKey(pair) === pairKey(chosen) && "current" },
    h("td", {}, h("a", { href: link({ first: pair[0], second: pair[1] }) }, pairName(pair))),
    rows.map((each, side) => comparedCell(each, both[side].ranking, pair)));
  const { Share, Global } = both[0].ranking.terms;
  return card("compared", "Pairs", null, entries.length
    ? [h("table", {}, headings("Pair", ...both.map(({ status }) => status.name)), h("tbody", {}, entries.slice(0, limit).map(row))),
      entries.length > limit && button(`Show all ${count(entries.length)}`, () => update({ unfolded: { compared: true } }), { class: "more" }),
      hint("Brackets hold 95% intervals. Each score holds within its own study's ranges."), definitions({ Share, Global })]
    : hint("Neither study has seen an interaction."));
}

function mapCard({ status }, asked, pair, side) {
  const data = asked && asked.held.data;
  const drawn = data && Object.values(data.pictures)[0];
  const title = `${status.name}: ${pairName(pair)}`;
  return card(`map-${side}`, title, null, drawn
    ? [picture(drawn, title), h("p", {}, data.finding), hint("Each map has its own colour scale. ", asOf(asked))]
    : h("p", { class: "empty" }, asked ? asked.held.refusal ?? "Drawing…" : "This study has no results for this pair."));
}

function comparePage() {
  if (!state.studies) return loading();
  const both = sides();
  const names = state.studies.filter((each) => each.created).map(({ name }) => [name]);
  if (both.length < 2) {
    const why = names.length < 2 ? "A comparison needs two studies. Clone one, and change something. " : "One of these studies is no longer there. ";
    return h("p", { class: "empty card" }, why, linkTo("All studies", {}));
  }
  const chosen = { compare: both[0].status.name, versus: both[1].status.name };
  const head = ({ status, ranking }, side) => {
    const key = Object.keys(chosen)[side];
    const onchange = (event) => (location.hash = link({ ...chosen, [key]: event.target.value }));
    return h("section", { class: "card" },
      h("div", { class: "controls" }, choiceOf({ value: status.name, onchange, "aria-label": side ? "Second study" : "First study" }, names),
        stateBadge(status.state), linkTo("Open", { study: status.name }, { class: "quiet" })),
      stats(status, ranking), ranking && h("p", {}, ranking.findings.headline));
  };
  const pending = both.find((each) => !each.ranking);
  const { pair, maps } = pending ? {} : comparedMaps(both);
  const outputs = both[0].status.outputs.filter((name) => both[1].status.outputs.includes(name));
  return h("div", { class: "column" },
    h("div", {}, h("h1", {}, "Two studies side by side"), outputChooser(outputs, { output: both[0].ranking?.output })),
    h("div", { class: "halves" }, both.map(head)),
    pending ? awaited(pending.asked) : [differencesCard(both), pairsCard(both, pair)],
    pair && h("div", { class: "halves" }, both.map((each, side) => mapCard(each, maps[side], pair, side))));
}
