// The tabs of a study's page that show what it found.

const BUSY_PER_SECOND = 0.1; // Above this, a pair's further pictures would be out of date before they were drawn.

function pairViews(status, ranking) {
  const { output } = place();
  const chosen = chosenPair(ranking);
  const keys = chosen && { output, first: chosen[0], second: chosen[1] };
  const brief = status.state === "running" && status.per_second > BUSY_PER_SECOND;
  const seen = ranking.rows.some((row) => samePair(row.pair, chosen));
  const explanation = seen && following(view(status, "/explanation", keys), ranking);
  // An explanation costs the most, so while a study runs it waits for half as many results again.
  if (explanation && status.state === "running" && ranking.evaluations < 1.5 * explanation.held.evaluations) {
    explanation.edition = explanation.held.edition;
  }
  return {
    pair: chosen && following(view(status, "/views/pair", keys, { brief }), ranking),
    matrix: following(view(status, "/views/matrix", { output }), ranking),
    explanation,
  };
}

const savingOf = (pair) => (kind, drawn) =>
  ["png", "svg", "pdf"].map((format) =>
    download(format.toUpperCase(), `${drawn.name}.${format}`, "/figure", { kind, format, output: place().output, first: pair?.[0], second: pair?.[1] },
      { "aria-label": `Save the ${kind.replace("_", " ")} as ${format.toUpperCase()}` }));

const pairsTab = {
  title: "Pairs",
  wants: (status, ranking) => Object.values(pairViews(status, ranking)).filter(Boolean),
  show(status, ranking) {
    const { pair, matrix, explanation } = pairViews(status, ranking);
    const { by, output } = place();
    const explained = explanation && (explanation.held.data?.text ?? explanation.held.refusal);
    return studyViews({
      // What to do next is for a study that has stopped.
      ranking: status.state === "running" ? { ...ranking, findings: { ...ranking.findings, next: [] } } : ranking,
      outputs: ranking.outputs,
      matrix: matrix.held.data,
      pair: pair?.held.data,
      saving: savingOf(chosenPair(ranking)),
      explanation: explained && [explained, asOf(explanation)].filter(Boolean).join("\n"),
      missing: pair ? pair.held.refusal ?? "Drawing…" : "Pick a pair in the matrix to see where it was sampled.",
      rankingTools: download("CSV", "rankings.csv", "/rankings.csv", { by, output }, { "aria-label": "Save the ranking as CSV" }),
      focusOn: isOperator() && focusOn,
      focusNote: pair && [isOperator() && focusNote(pair.held.data, status), asOf(pair) && hint(asOf(pair))],
    });
  },
};

function partTab(title, rest, draw) {
  const asked = (status, ranking) => following(view(status, rest, { output: place().output }), ranking);
  return {
    title,
    wants: (status, ranking) => [asked(status, ranking)],
    show(status, ranking) {
      const part = asked(status, ranking);
      return [outputChooser(ranking.outputs, ranking), asOf(part) && hint(asOf(part)), part.held.data ? draw(part.held.data) : awaited(part, "Drawing…")];
    },
  };
}

const overviewTab = partTab("The model as a whole", "/views/overview", (overview) => overviewPart(overview, savingOf()));
const recordTab = partTab("How it was found", "/views/record", recordPart);
