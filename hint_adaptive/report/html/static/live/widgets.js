// Small parts that several of the live page's screens use.

const address = (keys) => `#${query(keys)}`;
const linkTo = (label, keys, props) => h("a", { href: address(keys), ...props }, label);
const studyLink = (name) => linkTo(name, { study: name });
const loading = () => !state.trouble && h("p", { class: "empty" }, "Loading…");
const inBrief = (value) => (typeof value === "number" && !Number.isInteger(value) ? String(Number(value.toPrecision(6))) : String(value));
const pointInWords = (point) => Object.entries(point).map(([name, value]) => `${name} = ${inBrief(value)}`).join(", ");
const choiceOf = (props, options) => h("select", props, options.map(([value, label = value]) => h("option", { value }, label)));

const progress = ({ evaluations, budget, state: now }) =>
  budget && h("progress", { class: now, max: budget, value: evaluations, "aria-label": "Budget spent" });

const TIME_UNITS = [["days", 86400], ["h", 3600], ["min", 60], ["s", 1]];

function duration(seconds) {
  const [unit, size] = TIME_UNITS.find(([, each]) => seconds >= 2 * each) ?? TIME_UNITS.at(-1);
  return `${Math.max(Math.round(seconds / size), 1)} ${unit}`;
}

function speed(perSecond) {
  const [unit, size] = [["second", 1], ["minute", 60], ["hour", 3600]].find(([, each]) => perSecond * each >= 1) ?? ["day", 86400];
  return [count(Number((perSecond * size).toPrecision(2))), `per ${unit}`];
}

const download = (label, name, rest, keys, props) =>
  button(label, () => {
    const [file, path] = [`${place().study}-${name}`, studyPath(rest, keys)];
    act(`Preparing ${file}…`, async () => saveAs(file, await (await call(path)).blob()));
  }, { class: "quiet", ...props });

function deleteStudy({ name, evaluations }) {
  if (!confirm(`Delete “${name}” and its ${count(evaluations)} evaluations for good?`)) return;
  act(`Deleting ${name}…`, async () => {
    await call(pathOf(name), "DELETE");
    location.hash = "";
  });
}
