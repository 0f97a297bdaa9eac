// The live page. It asks again and again and keeps no connection, so a restart of the service is only a gap.

const STATUS_MS = 700;
const VIEWS_MS = 300;
const PATIENCE_MS = 5000; // A service that is stopped or cut off refuses nothing: it only stays silent.
const REST = 3; // Drawing takes the service's time from the study, so rest this many times as long.

class Refusal extends Error {}

// Addresses are relative, so the page also works under a proxy's prefix.
async function call(path, method = "GET", body = undefined, signal = undefined) {
  const headers = { Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json" };
  const response = await fetch(`v1/${path}`, { method, headers, body: JSON.stringify(body), cache: "no-store", signal });
  if (response.ok) return response;
  const { detail } = await response.json();
  if (response.status === 401) signOut("That token is not this service's.");
  throw Object.assign(new Refusal(detail), { status: response.status });
}

const get = async (path) => (await call(path)).json();
const getSoon = async (path) => (await call(path, "GET", undefined, AbortSignal.timeout(PATIENCE_MS))).json();
const studyPath = (rest = "", keys = {}) => `studies/${encodeURIComponent(place().study)}${rest}?${query(keys)}`;
const reason = (error) => (error instanceof Refusal ? error.message : "The service is not answering.");

// Repeats `task`, which may return how long to wait. `restart` drops what is under way and begins at once.
// News could move or replace the map, so it is left for a later turn while a box is being marked there.
function poller(task, pause, onError) {
  let latest, timer;
  async function restart() {
    clearTimeout(timer);
    const turn = (latest = {});
    const wanted = () => turn === latest && !state.pointer?.anchor;
    let wait;
    try {
      const show = (changes) => wanted() && update(changes);
      if (sessionStorage.token && !document.hidden && wanted()) wait = await task(show);
    } catch (error) {
      if (wanted()) wait = onError(error);
    }
    if (turn === latest) timer = setTimeout(restart, wait ?? pause);
  }
  return restart;
}

const NO_VIEWS = { matrix: null, pair: null, explanation: null };
const NO_STUDY = { ...NO_VIEWS, status: null, ranking: null, focused: null, typed: null, filter: "", rows: undefined };

const pollStatus = poller(async (show) => {
  const service = state.service ?? (await getSoon("service"));
  const answered = () => ({ service, trouble: null, heard: new Date() });
  if (!place().study) {
    const [studies, simulators] = await Promise.all([getSoon("studies"), getSoon("simulators")]);
    return void show({ ...answered(), studies, simulators });
  }
  const status = await getSoon(studyPath());
  const before = state.status;
  // A name may be deleted and given to another study between two looks.
  const replaced = before && before.created !== status.created;
  const rebudgeted = before && before.budget !== status.budget;
  const outdated = state.focused?.refusal ? rebudgeted || before?.state !== status.state : before?.focus && !status.focus;
  show({
    ...(replaced && NO_STUDY),
    ...(rebudgeted && { typed: null, refusal: null }),
    ...(outdated && { focused: null }),
    ...answered(),
    status,
  });
  if (replaced || !before) pollViews();
}, STATUS_MS, (error) => {
  if (error instanceof Refusal) update({ ...(error.status === 404 && NO_STUDY), service: null, trouble: error.message });
  else {
    const extent = state.status ? `${count(state.status.evaluations)} evaluations, at ` : "";
    const age = state.heard ? ` This page is as of ${extent}${state.heard.toLocaleString()}.` : "";
    update({ service: null, trouble: `${reason(error)}${age} Trying again…` });
  }
  return 2 * STATUS_MS;
});

const stateBadge = (now) => (state.trouble ? h("span", { class: "badge" }, `last seen ${now}`) : badge(now));

// Each view notes which results it shows, and is asked for again only when there are newer ones.
const pollViews = poller(async (show) => {
  const { study, output } = place();
  if (!study || !state.status) return;
  const started = performance.now();
  const [path, status] = [(rest, keys) => studyPath(rest, { output, ...keys }), state.status];
  let { ranking } = state;
  if (!ranking || ranking.asked !== output || status.evaluations !== ranking.evaluations) {
    ranking = { ...(await get(path("/views/ranking"))), asked: output };
    show({ ranking });
  }
  if (study !== place().study) return;
  const edition = `${ranking.output} ${ranking.evaluations}`;
  const chosen = chosenPair(ranking);
  const keys = chosen && { first: chosen[0], second: chosen[1] };
  const paths = [path("/views/pair", keys), path("/views/matrix"), path("/explanation", keys)];
  if (chosen && (state.pair?.edition !== edition || !samePair(state.pair.pair, chosen))) {
    show({ pair: { ...(await get(paths[0])), edition } });
  }
  if (state.matrix?.edition !== edition) show({ matrix: { ...(await get(paths[1])), edition } });
  // An explanation costs the most, so while a study runs it waits for half as many results again.
  const explained = state.explanation?.path === paths[2] ? state.explanation.evaluations : 0;
  const due = ranking.evaluations > explained * (status.state === "running" ? 1.5 : 1);
  const seen = ranking.rows.some((row) => samePair(row.pair, chosen));
  if (seen && due) {
    const { text } = await get(paths[2]).catch((error) => (error instanceof Refusal ? { text: error.message } : Promise.reject(error)));
    show({ explanation: { text, path: paths[2], pair: chosen, evaluations: ranking.evaluations } });
  }
  if (state.viewTrouble) show({ viewTrouble: null });
  return status.state === "running" ? Math.max(VIEWS_MS, REST * (performance.now() - started)) : VIEWS_MS;
}, VIEWS_MS, (error) => {
  update({ viewTrouble: error instanceof Refusal ? error.message : null });
  return 2 * STATUS_MS;
});

async function act(notice, action) {
  update({ notice, refusal: null });
  try {
    await action();
  } catch (error) {
    update({ refusal: reason(error) });
  }
  update({ notice: null });
  pollStatus();
}

const download = (label, name, rest, keys, props) =>
  button(label, () => {
    const [file, path] = [`${place().study}-${name}`, studyPath(rest, keys)];
    act(`Preparing ${file}…`, async () => saveAs(file, await (await call(path)).blob()));
  }, { class: "quiet", ...props });

async function focusOn(focused) {
  const { pair, ranges } = focused;
  const box = Object.fromEntries(pair.map((name, k) => [name, ranges[k]]));
  // The leader may change, and the map that was drawn on should stay.
  history.replaceState(null, "", link({ first: pair[0], second: pair[1] }));
  try {
    const status = await (await call(studyPath("/focus"), "POST", { pair, box })).json();
    update({ focused, status });
    pollStatus();
  } catch (error) {
    update({ focused: { pair, refusal: reason(error) } });
  }
}

function focusNote(pair, status) {
  const { words, refusal } = samePair(state.focused?.pair, pair?.pair) ? state.focused : {};
  const { planned, finished } = status.focus ?? {};
  const wait = { paused: `; it ${finished ? "goes on" : "starts"} on Resume`, finished: "; it needs more budget", failed: "; the study has failed" };
  const sent = status.focus && finished === planned
    ? `Done: ${count(finished)} evaluations in ${words}.`
    : `Asked for a round of evaluations in ${words}${finished ? ` (${count(finished)} of ${count(planned)} made)` : ""}${wait[status.state] ?? ""}.`;
  const invitation = status.state === "finished" ? "Raise the budget, then drag" : "Drag";
  return h("p", { id: "focus-note", role: "status", class: refusal ? "banner bad" : words ? "banner" : "hint" },
    refusal ?? (words ? sent : `${invitation} a box on the map to sample there.`));
}

function controls({ state: now, budget }) {
  const typed = state.typed ?? String(budget ?? "");
  const wanted = typed === "" ? null : Number(typed);
  // Sets the budget in the field, if that is another one, and then goes on to `rest`.
  function apply(form, rest) {
    const changed = wanted !== budget;
    if (changed && !form.reportValidity()) return;
    if (changed && wanted === null && !confirm("With no budget, this study runs until you pause it. Let it?")) {
      return update({ typed: null });
    }
    const paths = [studyPath(), studyPath(rest)];
    act(null, async () => {
      if (changed) await call(paths[0], "PATCH", { budget: wanted });
      if (rest) await call(paths[1], "POST");
    });
  }
  function onsubmit(event) {
    event.preventDefault();
    apply(event.target);
  }
  const oninput = (event) => update({ typed: event.target.value });
  return h("form", { class: "controls", onsubmit },
    h("small", { id: "in-force" }, wanted !== budget && `In force: ${budget ? count(budget) : "no end"}`),
    h("label", {}, "Budget ", h("input", { name: "budget", type: "number", min: 1, value: typed, oninput, placeholder: "no end" })),
    h("button", {}, "Set"),
    now === "running" && button("Pause", () => act(null, () => call(studyPath("/pause"), "POST")), { class: "primary" }),
    ["paused", "failed"].includes(now) &&
      button(now === "failed" ? "Try again" : "Resume", (event) => apply(event.target.form, "/resume"), { class: "primary" }));
}

const shellWord = (text) => (/^\w[\w.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

const replacing = ({ name }) =>
  h("p", { id: "replacing", class: "hint" },
    "Try again runs the study's own copy of its Python files, so it does not see an edit. To run a mended model, delete this study with its evaluations, ",
    h("code", {}, `hint-adaptive delete ${name.startsWith("-") ? "-- " : ""}${shellWord(name)}`), ", and submit it again.");

const progress = ({ evaluations, budget, state: now }) =>
  budget && h("progress", { class: now, max: budget, value: evaluations, "aria-label": "Budget spent" });

function studyPage() {
  const { status, ranking, matrix, explanation } = state;
  if (!status) return !state.trouble && h("p", { class: "empty" }, "Loading…");
  const operator = state.service?.role === "operator";
  const { output, by } = place();
  const chosen = chosenPair(ranking);
  const pair = samePair(state.pair?.pair, chosen) ? state.pair : null;
  const saving = (kind) => ["png", "svg", "pdf"].map((format) =>
    download(format.toUpperCase(), `${kind}.${format}`, "/figure", { kind, format, output, first: chosen?.[0], second: chosen?.[1] },
      { "aria-label": `Save the ${kind} as ${format.toUpperCase()}` }));
  const nothing = ranking && !ranking.outputs.length;
  return [
    h("div", { class: "heading" },
      h("div", {}, h("h1", {}, status.name, " ", stateBadge(status.state)),
        hint(`${Object.keys(status.parameters).length} parameters · simulator ${status.simulator ?? "unknown"} `,
          download("Report (HTML)", "report.html", "/report.html"),
          download("Evaluations (CSV)", "evaluations.csv", "/evaluations.csv"))),
      operator && controls(status)),
    h("div", {}, status.message && h("p", { class: `banner ${status.state === "failed" ? "bad" : ""}` }, status.message),
      operator && status.state === "failed" && replacing(status)),
    h("div", {}, stats(status, ranking), progress(status)),
    !ranking || nothing
      ? h("p", { class: "empty card" }, state.viewTrouble ?? (nothing ? "No evaluation has given an output yet." : "Loading the results…"))
      : studyViews({
        ranking, matrix, pair, saving,
        outputs: ranking.outputs,
        explanation: samePair(explanation?.pair, chosen) && explanation.text,
        missing: state.viewTrouble ?? (chosen ? "Drawing…" : "Pick a pair in the matrix to see where it was sampled."),
        rankingTools: download("CSV", "rankings.csv", "/rankings.csv", { by, output }, { "aria-label": "Save the ranking as CSV" }),
        focusOn: operator && focusOn,
        focusNote: operator && focusNote(pair, status),
      }),
  ];
}

const FIRST_STEPS = [
  ["Put a function of your parameters in model.py. A program, an SBML model or an FMU also works.",
    "def simulate(a=1.0, b=1.0, c=1.0): return a * b + c"],
  ["Write its study file, study.toml, and check the ranges there.", "hint-adaptive init model.py:simulate"],
  ["Submit it, and it appears here.", "hint-adaptive submit study.toml"],
];

function homePage() {
  const { studies, simulators } = state;
  if (!studies) return !state.trouble && h("p", { class: "empty" }, "Loading…");
  const studyLink = (name) => h("a", { href: `#${query({ study: name })}` }, name);
  const none = (text, command) => h("div", { class: "empty" }, h("p", {}, text), h("code", {}, command));
  const studyRow = (study) => h("tr", {},
    h("td", {}, studyLink(study.name), h("div", {}, stateBadge(study.state))),
    h("td", {}, count(study.evaluations), h("small", {}, study.budget && ` of ${count(study.budget)}`,
      study.failures > 0 && `, ${count(study.failures)} failed`), progress(study)),
    h("td", {}, study.state === "failed" ? h("small", { class: "clipped" }, study.message) : study.leaders.map((pair) => h("span", { class: "chip" }, pairName(pair)))));
  const simulatorRow = ({ name, kind, studies: names }) =>
    h("tr", {}, h("td", {}, h("b", {}, name)), h("td", {}, kind), h("td", {}, names.map((each) => [studyLink(each), " "])));
  return h("div", { class: "column" },
    h("h1", {}, "Where parameters interact"),
    card("studies", "Studies", null, studies.length
      ? h("table", {}, headings("Study", "Evaluations", "Leading pairs"), h("tbody", {}, studies.map(studyRow)))
      : h("div", { class: "first-steps" },
        h("p", {}, "No studies yet. To start one:"),
        h("ol", {}, FIRST_STEPS.map(([text, code]) => h("li", {}, h("p", {}, text), h("code", {}, code)))))),
    card("simulators", "Simulators", null, simulators.length
      ? h("table", {}, headings("Simulator", "Kind", "Studies"), h("tbody", {}, simulators.map(simulatorRow)))
      : none("No simulators yet. Submitting a study attaches its simulator, and so does:", "hint-adaptive attach NAME model.py:simulate")));
}

function signInPage() {
  function onsubmit(event) {
    event.preventDefault();
    const typed = event.target.elements.token.value.trim();
    signIn(typed.includes("#token=") ? new URLSearchParams(typed.split("#")[1]).get("token") : typed);
    navigate();
  }
  return card("sign-in", "Sign in", null,
    h("p", {}, "Open the link that ", h("code", {}, "hint-adaptive link"), " prints, or paste it or a token here."),
    h("form", { class: "controls", onsubmit },
      h("label", {}, "Token ", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
      h("button", { class: "primary" }, "Sign in")),
    state.denied && h("p", { class: "banner bad", role: "alert" }, state.denied));
}

function signIn(token) {
  if (!/^[ -~]+$/.test(token)) return signOut("That is not a token.");
  sessionStorage.token = token;
  Object.assign(state, { service: null, trouble: null, asking: false });
}

function signOut(denied) {
  sessionStorage.removeItem("token");
  update({ ...NO_STUDY, denied, service: null, studies: null });
}

// Tabs pass the token to each other, so that it is never stored for longer than one of them is open.
const tabs = new BroadcastChannel(`hint-adaptive ${location.pathname}`);
tabs.onmessage = ({ data }) => {
  const { token } = sessionStorage;
  if (data.asks && token) tabs.postMessage({ gives: token });
  if (data.leaves && data.leaves === token) signOut();
  if (data.gives && !token && state.asking) {
    signIn(data.gives);
    navigate();
  }
};

function leave() {
  tabs.postMessage({ leaves: sessionStorage.token });
  signOut();
}

function app() {
  const { service, trouble, refusal, notice } = state;
  const signedIn = Boolean(sessionStorage.token);
  const alert = signedIn && (trouble ?? refusal);
  return h("div", {},
    masthead(h("nav", {}, h("a", { class: "brand", href: "#" }, "hint-adaptive"), place().study && h("a", { href: "#" }, "All studies")),
      service && [service.role === "operator" ? "Operator " : "Read only ", button("Sign out", leave, { class: "quiet" })]),
    h("div", { class: "toasts", role: "status" },
      alert && h("p", { class: "banner bad" }, alert, " ", !trouble && button("Dismiss", () => update({ refusal: null }))),
      notice && h("p", { class: "banner" }, notice)),
    h("main", {}, !signedIn ? signInPage() : place().study ? studyPage() : homePage()));
}

function navigate() {
  const { token, study, output } = place();
  if (token) {
    signIn(token);
    history.replaceState(null, "", link({ token: null }));
  }
  const otherStudy = study !== state.study;
  if (otherStudy) Object.assign(state, NO_STUDY, { trouble: null, heard: null });
  if (otherStudy || output !== state.output) Object.assign(state, NO_VIEWS);
  document.title = study ? `${study} · hint-adaptive` : "hint-adaptive";
  update({ study, output, pointer: null, refusal: null, viewTrouble: null });
  pollStatus();
  pollViews();
}

addEventListener("hashchange", navigate);
navigate();
state.asking = !sessionStorage.token;
if (state.asking) tabs.postMessage({ asks: true });
