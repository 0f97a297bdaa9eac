// The first step of the form for a new study: which model. Only the operator's token is let in, by the service.

const SOURCES = {
  study: { title: "The study's model" },
  code: { title: "My Python function", about: "Paste it, or choose its file." },
  path: { title: "A file or a program", about: "Python, SBML, PEtab, FMU, ONNX or a command, on the service's machine." },
  simulator: { title: "An attached simulator" },
  example: { title: "An example", about: "See a result in a minute." },
};
const SOME_CODE = "def simulate(a=1.0, b=1.0, c=1.0):\n    return a * b + c";

function modelChoice({ source, pick, like, mending, files, chosenFunction, keys }) {
  const origin = source === "study" ? { study: like, reread: mending } : source === "code" ? {} : { [source]: pick };
  return { ...origin, files, function: chosenFunction, keys };
}

async function readModel() {
  const request = {};
  editForm({ request, problem: null, unread: false });
  const answer = await post("drafts", modelChoice(state.form)).then((draft) => ({ draft }), (error) => ({ problem: reason(error) }));
  const { form } = state;
  if (form?.request !== request) return;
  editForm({ request: null, problem: answer.problem ?? answer.draft.problem, ...(answer.draft && drafted(form, answer.draft)) });
}

function chooseModel(source, pick = "") {
  // A clone keeps its parameters and settings on another model.
  const kept = state.form.like ? {} : { rows: [], settings: {} };
  editForm({ ...kept, source, pick, files: {}, keys: {}, chosenFunction: null, draft: null, request: null, problem: null, unread: false, sheet: Math.random() });
  if (source === "example" && !state.examples) act(null, async () => update({ examples: await get("examples") }));
  if (source === "study" || pick) readModel();
}

async function takeFiles({ target }) {
  const chosen = await Promise.all([...target.files].map(async (file) => [file.name, await file.text()]));
  target.value = "";
  if (!chosen.length) return;
  const before = state.form.source === "code" ? {} : state.form.files;
  editForm({ files: { ...before, ...Object.fromEntries(chosen) }, chosenFunction: null, sheet: Math.random() });
  readModel();
}

function sourceEditor({ source, files, draft, chosenFunction, sheet, unread, request, keys }) {
  const shown = Object.entries({ ...(source === "code" ? !Object.keys(files).length && { "model.py": "" } : draft?.files), ...files });
  if (!shown.length) return null;
  const editor = ([file, text]) => h("label", { class: "source" }, h("small", {}, file),
    // A text area keeps what was typed in it, so other source gets another one.
    h("textarea", { id: `source ${sheet} ${file}`, rows: Math.min(Math.max(text.split("\n").length + 1, 7), 22), spellcheck: "false", wrap: "off", placeholder: SOME_CODE,
      oninput: (event) => editForm({ files: { ...state.form.files, [file]: event.target.value }, unread: true }) }, text));
  const onchange = (event) => {
    editForm({ chosenFunction: event.target.value });
    readModel();
  };
  function setArray(event) {
    editForm({ keys: { ...keys, array: Boolean(event.target.value) } });
    readModel();
  }
  const array = keys.array ?? draft?.keys.array;
  const functions = [...new Set([draft?.function, ...(draft?.functions ?? [])])].filter(Boolean);
  return [
    h("div", {}, shown.map(editor)),
    h("div", { class: "controls" },
      button("Read its parameters", readModel, { class: unread && "primary", disabled: Boolean(request) || !(draft || unread) }),
      h("label", { class: "button" }, "Choose .py files…", h("input", { type: "file", accept: ".py", multiple: true, onchange: takeFiles, class: "unseen" })),
      functions.length > 1 && h("label", {}, "Function ", choiceOf({ value: chosenFunction ?? draft.function, onchange }, functions.map((each) => [each]))),
      (array || draft?.parameters.length === 1) && h("label", {}, "It takes ",
        choiceOf({ value: array ? "array" : "", onchange: setArray }, [["", "each parameter by name"], ["array", "one array of the parameters, in order"]]))),
    source === "code" && hint("It takes the parameters by name and returns a number, a dict of numbers or a trace. It runs on the service's machine. ",
      "Choose with it any of your files that it imports. If it reads data files, give its path instead."),
  ];
}

function keyFields({ draft, keys }) {
  const { end_time: end, outputs } = draft?.keys ?? {};
  const set = (key, read) => (event) => editForm({ keys: { ...state.form.keys, [key]: read(event.target.value) } });
  return h("div", { class: "fields", id: `keys ${state.form.sheet}` },
    end && field("End time", { type: "number", step: "any", required: true, value: keys.end_time ?? end, oninput: set("end_time", String) }, "In the model's unit of time."),
    outputs && field("Outputs", { required: true, value: state.form.typedOutputs?.[state.form.sheet] ?? outputs.map(asTyped).join(", "),
      oninput(event) {
        state.form.typedOutputs = { [state.form.sheet]: event.target.value };
        set("outputs", (text) => typedChoices(text).map(String))(event);
      } }, "The first is ranked by default."));
}

function picker({ source, pick, mending, draft, files }) {
  const tile = (name, about, props) =>
    button([h("b", {}, name), h("small", {}, about)], () => chooseModel(source, name), { "aria-pressed": String(name === pick), ...props });
  if (source === "simulator") return h("div", { class: "choices" }, state.simulators.map(({ name, kind }) => tile(name, kind)));
  if (source === "example") {
    return h("div", { class: "choices" }, Object.entries(state.examples ?? {}).map(([name, { question, about, needs }]) =>
      tile(name, `${question} ${needs ? `It needs ${needs} to be installed.` : about}`, { disabled: Boolean(needs) })));
  }
  if (source === "path") {
    const read = () => state.form.pick.trim() && chooseModel("path", state.form.pick);
    const onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), read());
    return [
      h("div", { class: "controls" },
        h("input", { class: "wide", value: pick, "aria-label": "Path", placeholder: "/home/me/model.py", onkeydown, oninput: (event) => editForm({ pick: event.target.value, draft: null, request: null, files: {} }) }),
        button("Read it", read, { class: !draft && "primary" })),
      hint("On the service's machine: model.py, model.py:simulate, model.xml, problem.yaml, model.fmu, network.onnx, a UM-Bridge address, or a program with its arguments."),
      draft?.kind === "command" && h("p", { class: "banner" }, "For each run, the program gets two more arguments: a JSON file of the parameters, " +
        "and a file to write the outputs to, as in {\"y\": 1.5}."),
    ];
  }
  if (!mending || !draft || source !== "study") return null;
  if (draft.edited === null) return hint("Mend the model's files, and they are taken as they are when you start.");
  return h("p", { class: "banner", id: "edited" }, draft.edited || Object.keys(files).length ? "This differs from the code that the study ran."
    : "This is the code that the study ran. Edit it here, or choose the mended file.");
}

function modelCard(form) {
  const offered = Object.entries(SOURCES).filter(([source]) => (source !== "study" || form.like) && (source !== "simulator" || state.simulators.length));
  return card("form-model", "1. The model", null,
    h("div", { class: "tabs" }, offered.map(([source, { title }]) =>
      button(title, () => source !== form.source && chooseModel(source), { "aria-pressed": String(source === form.source) }))),
    h("div", {}, form.mending && namesake(form.like)?.state === "failed" && h("p", { class: "banner bad" }, namesake(form.like).message)),
    h("div", {}, picker(form)),
    h("div", {}, sourceEditor(form)),
    keyFields(form),
    h("div", { role: "status" }, form.request && hint("Reading the model…"), form.problem && h("p", { class: "banner bad" }, form.problem)));
}
