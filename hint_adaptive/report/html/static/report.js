// The report: the views of one moment, all inside this file.

const contents = JSON.parse(document.getElementById("data").textContent);
const outputs = contents.outputs.map((each) => each.ranking.output);
const PARTS = { findings: "Findings", ranking: "Pairs", overview: "The model as a whole", record: "How it was found" };

const saving = (kind, drawn) =>
  Object.entries({ PNG: asPng, SVG: ({ svg }) => new Blob([svg], { type: "image/svg+xml" }) }).map(([format, made]) =>
    button(format, async () => saveAs(fileName(drawn.name, format.toLowerCase()), await made(drawn)),
      { class: "quiet", "aria-label": `Save the ${kind.replace("_", " ")} as ${format}` }));

const pairSource = (pair) => ({
  pair,
  saving,
  explanation: pair?.equation && `Fitted to the runs ${pair.regions.length ? "in region A" : "over the whole ranges"}:\n${pair.equation}`,
  pairNote: pair && !pair.detailed && !state.printing &&
    hint("Only the leading pairs have further pictures here. “hint-adaptive report --detailed N” draws them for more."),
});

function outputViews({ ranking, csv, matrix, overview, record, pairs }) {
  const chosen = chosenPair(ranking);
  const missing = ranking.rows.some((row) => samePair(row.pair, chosen))
    ? "To stay small, this file holds only the leading pairs' maps. “hint-adaptive report --pairs N” writes more."
    : "No interaction was seen, so there is no map.";
  return [
    stats(ranking, ranking),
    studyViews({
      ...pairSource(pairs.find((each) => samePair(each.pair, chosen))),
      ranking, matrix, overview, record, outputs, missing,
      pairs: pairs.map(pairSource),
      rankingTools: csvButton(`${ranking.output}-ranking`, "Ranking", csv),
    }),
    ranking.rows.length > 0 && !overview.pictures.some(({ kind }) => kind === "convergence") &&
      hint("“hint-adaptive report --output NAME --detailed 3” adds the slower figures, such as the scores against the runs."),
  ];
}

function app() {
  const shown = contents.outputs[outputs.indexOf(place().output)] ?? contents.outputs[0];
  const omitted = shown.ranking.outputs.filter((name) => !outputs.includes(name));
  const jump = ([id, title]) => button(title, () => document.getElementById(id).scrollIntoView(), { class: "quiet" });
  return h("div", {},
    masthead(h("b", { class: "brand" }, "hint-adaptive"), h("nav", {}, Object.entries(PARTS).map(jump))),
    h("main", {},
      h("div", { class: "heading" }, h("div", {}, h("h1", {}, contents.name === "study" ? "Parameter interactions" : contents.name), hint(contents.subtitle),
        contents.description && h("p", {}, contents.description))),
      (state.printing ? contents.outputs : [shown]).map(outputViews),
      omitted.length > 0 && hint(`Outputs that this file leaves out: ${omitted.join(", ")}.`)));
}

addEventListener("hashchange", () => update());
update({ study: contents.name });
