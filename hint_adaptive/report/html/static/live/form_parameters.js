// The table of parameters in the form for a new study. A row holds what is typed, as text.

const KINDS = {
  range: "A range", log: "A range, log scale", integer: "Whole numbers", logInteger: "Whole numbers, log scale",
  choices: "A few choices", value: "Held at one value", distribution: "A distribution", omitted: "Left to the model",
};

function typedValue(text) {
  if (/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text)) return Number(text);
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  return /^"[^]*"$/.test(text) ? text.slice(1, -1).replaceAll('""', '"') : text;
}

// As in a CSV file, quotation marks keep a comma in a choice, or a number as text.
const typedChoices = (text) => (text.match(/"(?:[^"]|"")*"|[^,\s][^,]*/g) ?? []).map((each) => typedValue(each.trim()));
const asTyped = (value) =>
  typeof value !== "string" || (typedValue(value) === value && /^[^,"\s]([^,]*[^,\s])?$/.test(value)) ? String(value) : `"${value.replaceAll('"', '""')}"`;

function asRow({ name = "", parameter, usual, guessed }) {
  const { low, high, log, integer, choices, value, distribution, arguments: given, unit } = parameter ?? {};
  const kind = !parameter ? "omitted" : choices ? "choices" : value != null ? "value" : distribution ? "distribution"
    : integer ? (log ? "logInteger" : "integer") : log ? "log" : "range";
  const law = distribution && `${distribution}(${pointInWords(given)})`;
  const text = law || (choices ?? (value == null ? [] : [value])).map(asTyped).join(", ");
  return { name, kind, low: String(low ?? ""), high: String(high ?? ""), text, unit: unit ?? "", usual, guessed, parameter };
}

function asParameter({ kind, low, high, text, unit, parameter }) {
  const labels = { unit: unit.trim() || null, group: parameter?.group };
  const ends = { low: low === "" ? null : Number(low), high: high === "" ? null : Number(high) };
  if (kind === "value") return { ...labels, value: typedValue(text.trim()) };
  if (kind === "distribution") return { ...parameter, ...labels, ...ends };
  if (kind !== "choices") return { ...labels, ...ends, log: kind.startsWith("log"), integer: /integer/i.test(kind) };
  return { ...labels, choices: typedChoices(text), weights: text === asRow({ parameter }).text ? parameter?.weights : null };
}

function parameterRow(row, index) {
  const { name, kind, usual, guessed, added, parameter } = row;
  const change = (key) => (event) => {
    const prefilled = key === "kind" && event.target.value === "value" && !row.text && { text: usual ?? "" };
    editForm({ rows: state.form.rows.with(index, { ...state.form.rows[index], ...prefilled, [key]: event.target.value, edited: true }) });
  };
  const field = (key, label, props) =>
    h("input", { value: row[key], oninput: change(key), "aria-label": `${label} of ${added ? `parameter ${index + 1}` : name}`, ...props });
  const end = (key, label) => field(key, label, { type: "number", step: /integer/i.test(kind) ? 1 : "any", required: kind !== "distribution" });
  const values = kind === "omitted" ? null
    : kind === "choices" ? field("text", "Choices", { required: true, placeholder: "low, high" })
    : kind === "value" ? field("text", "Value", { required: true })
    : [end("low", "Low end"), "to", end("high", "High end")];
  const { weights } = asParameter(row);
  const kinds = Object.entries(KINDS).filter(([each]) => each !== "distribution" || parameter?.distribution);
  return h("div", { class: "parameter" },
    added ? field("name", "Name", { required: kind !== "omitted", placeholder: "name" }) : h("b", {}, name),
    choiceOf({ value: kind, onchange: change("kind"), "aria-label": `Kind of ${added ? `parameter ${index + 1}` : name}` }, kinds),
    h("div", { class: "ends" }, values),
    h("div", {}, kind !== "omitted" && field("unit", "Unit", { placeholder: "unit" })),
    h("small", {}, guessed && !row.edited && kind !== "omitted" && h("span", { class: "guess" }, usual ? "a guess; " : "a guess"),
      kind === "distribution" ? asRow({ parameter }).text : weights ? `weights ${weights.join(", ")}` : usual && `the model has ${usual}`));
}

function parametersCard({ rows }) {
  const add = () => editForm({ rows: [...rows, { ...asRow({ parameter: {} }), added: true, edited: true }] });
  return card("form-parameters", "2. What to vary", null,
    hint(rows.length ? "Set each range to the values that you care about: every finding holds only within them. At least two must vary."
      : "The model does not say what its parameters are called. Add at least two."),
    h("div", {}, rows.map(parameterRow)),
    button("Add a parameter", add, { class: "quiet" }));
}
