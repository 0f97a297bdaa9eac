// The form that starts a study: a new one, a clone, or one in place of a study whose model was mended.

const editForm = (changes) => update({ form: { ...state.form, ...changes } });

const field = (label, props, about) => h("div", {}, h("label", {}, h("span", {}, label), h("input", props)), h("small", {}, about));

function openForm() {
  const { new: wish, like, pick } = place();
  // Looking at another page loses nothing that was typed, but a clone starts from its study as that now is.
  if (state.form?.address === location.hash && !like) return;
  state.form = { address: location.hash, like, mending: wish === "mend", rows: [], settings: {}, name: null };
  chooseModel(like ? "study" : Object.hasOwn(SOURCES, wish) && wish !== "study" ? wish : "code", pick);
}

// Reading a model again keeps what was typed.
function drafted({ rows, settings, like, source, files, sheet, draft: earlier }, draft) {
  const kept = rows.filter((row) => row.edited || (like && source !== "study") || draft.problem);
  const fresh = draft.parameters.map((each) => kept.find((row) => row.name === each.name) ?? asRow(each));
  const others = kept.filter((row) => !fresh.includes(row) && (row.added || !draft.parameters.length));
  const typed = Object.entries(draft.settings).map(([key, value]) => [key, Array.isArray(value) ? value.join("; ") : String(value ?? "")]);
  const rewritten = Object.entries(draft.files).some(([file, text]) => !(file in files) && text !== earlier?.files[file]);
  return { draft, rows: [...fresh, ...others], settings: { ...Object.fromEntries(typed), ...settings }, sheet: rewritten ? Math.random() : sheet };
}

const namesake = (name) => state.studies.find((each) => each.name === name);

// A study that has results is kept, unless its own name is typed.
function suggestedName({ like, mending, draft }) {
  const before = namesake(like);
  if (mending && before?.evaluations === before?.failures) return like;
  const stem = like?.replace(/-\d{1,3}$/, "") ?? draft.name;
  let name = stem;
  for (let number = 2; namesake(name) || (like && name === stem); number++) name = `${stem}-${number}`;
  return name;
}

async function startStudy(name) {
  const { form } = state;
  const { budget, seed, timeout, prior, constraints, description } = form.settings;
  const before = namesake(name);
  const worthless = before?.state === "failed" && before.evaluations === before.failures;
  if (before && !worthless && !confirm(`Replace “${name}”? Its ${count(before.evaluations)} evaluations are deleted for good.`)) return;
  if (!budget && !confirm("With no budget, this study runs until you pause it. Let it?")) return;
  const same = (key, typed) => form.like && form.source === "study" && typed === [form.draft.settings[key]].flat().join("; ");
  const settings = {
    name, prior, description,
    budget: budget ? Number(budget) : null,
    timeout: timeout ? Number(timeout) : null,
    ...(!same("seed", seed) && { seed }),
    ...(!same("constraints", constraints) && { constraints: constraints.split(";").map((each) => each.trim()).filter(Boolean) }),
  };
  const parameters = form.rows.filter((row) => row.kind !== "omitted").map((row) => [row.added ? row.name.trim() : row.name, asParameter(row)]);
  editForm({ starting: true, refusal: null, name });
  try {
    await post("drafts/start", { model: modelChoice(form), parameters, settings, like: form.like, replace: Boolean(before) });
    if (location.hash === form.address) location.hash = address({ study: name });
    if (state.form?.address === form.address) state.form.address = null;
  } catch (error) {
    if (state.form?.address === form.address) editForm({ starting: false, refusal: reason(error) });
  }
}

function settingsCard(form, name) {
  const { settings, starting, refusal, request } = form;
  const bound = (key) => ({ value: settings[key], oninput: (event) => editForm({ settings: { ...state.form.settings, [key]: event.target.value } }) });
  const before = !starting && namesake(name.trim());
  return card("form-settings", "3. Start", null,
    h("div", { class: "fields" },
      field("Name", { value: name, required: true, oninput: (event) => editForm({ name: event.target.value }) },
        before && `This replaces the study of that name, and deletes its ${count(before.evaluations)} evaluations.`),
      field("Budget", { type: "number", min: 1, placeholder: "no end", ...bound("budget") }, "Runs of the model in all. You can raise it later."),
      field("Question", { maxlength: 2000, placeholder: "optional", ...bound("description") }, "It heads the study's page and its report.")),
    h("details", {}, h("summary", {}, "More settings"),
      h("div", { class: "fields" },
        field("Constraints", { placeholder: "a + b <= 1; c > a", ...bound("constraints") }, "Conditions that every run meets."),
        field("Seconds for one run", { type: "number", min: 0, step: "any", placeholder: "no limit", ...bound("timeout") }, "A run that takes longer fails."),
        field("Seed", { type: "number", min: 0, required: true, ...bound("seed") }, "Another one chooses other points."),
        h("div", {}, h("label", {}, h("span", {}, "No interaction means"), choiceOf(bound("prior"), [["add", "that effects add"], ["multiply", "that effects multiply"]]))))),
    h("div", { role: "alert" }, refusal && h("p", { class: "banner bad" }, refusal)),
    h("p", {}, h("button", { class: "primary", disabled: Boolean(starting || request) }, starting ? "Starting…" : before ? "Replace and start" : "Start the study")));
}

function formPage() {
  const { form } = state;
  if (!state.studies || !state.role) return loading();
  if (!isOperator()) return h("p", { class: "empty card" }, "Only the service's operator can start a study. ", linkTo("All studies", {}));
  if (!form) return loading();
  const name = form.draft && (form.name ?? suggestedName(form));
  function onsubmit(event) {
    event.preventDefault();
    if (form.draft) startStudy(name.trim());
  }
  // Enter in one of many fields must not start runs. A disabled first button sees to that.
  return h("form", { class: "column narrow", onsubmit, autocomplete: "off" },
    h("h1", {}, !form.like ? "New study" : form.mending ? `Replace the model of “${form.like}”` : `Clone “${form.like}”`, h("button", { hidden: true, disabled: true })),
    modelCard(form),
    form.draft && (form.rows.length > 0 || !form.problem) && [parametersCard(form), settingsCard(form, name)]);
}
