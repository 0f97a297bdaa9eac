// The report: the views of one moment, all inside this file.

const contents = JSON.parse(document.getElementById("data").textContent);

function app() {
  const outputs = contents.outputs.map((each) => each.ranking.output);
  const { ranking, matrix, pairs } = contents.outputs[outputs.indexOf(place().output)] ?? contents.outputs[0];
  const chosen = chosenPair(ranking);
  const pair = pairs.find((each) => samePair(each.pair, chosen));
  const omitted = ranking.outputs.filter((name) => !outputs.includes(name));
  const missing = ranking.rows.some((row) => samePair(row.pair, chosen))
    ? "To stay small, this file holds only the leading pairs' maps. “hint-adaptive report --pairs N” writes more."
    : "No interaction was seen, so there is no map.";
  const saving = (kind, drawn) =>
    button("SVG", () => saveAs(`${contents.name}-${kind}.svg`, new Blob([drawn.svg], { type: "image/svg+xml" })),
      { class: "quiet", "aria-label": `Save the ${kind} as SVG` });
  return h("div", {},
    masthead(h("b", { class: "brand" }, "hint-adaptive"), "Report"),
    h("main", {},
      h("div", { class: "heading" }, h("h1", {}, contents.name)),
      stats(ranking, ranking),
      studyViews({ ranking, matrix, outputs, pair, explanation: pair?.explanation, missing, saving }),
      omitted.length > 0 && hint(`Outputs that this file leaves out: ${omitted.join(", ")}.`)));
}

addEventListener("hashchange", () => update());
update();
