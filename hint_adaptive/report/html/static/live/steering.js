// The operator's controls of a study: its budget, its time limit, pausing, and where it samples.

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
      button(now === "failed" ? "Try again" : "Resume", (event) => apply(event.target.form, "/resume"), { class: now === "paused" && "primary" }));
}

function timeoutForm({ settings: { timeout } }) {
  const typed = state.typedTimeout ?? String(timeout ?? "");
  function onsubmit(event) {
    event.preventDefault();
    const path = studyPath();
    act(null, async () => update({ status: await (await call(path, "PATCH", { timeout: typed ? Number(typed) : null })).json(), typedTimeout: null }));
  }
  const oninput = (event) => update({ typedTimeout: event.target.value });
  return h("form", { class: "controls", onsubmit },
    h("label", {}, "Seconds for one run ", h("input", { class: "short", type: "number", min: 0, step: "any", value: typed, oninput, placeholder: "no limit" })),
    h("button", {}, "Set the limit"),
    h("small", {}, `In force: ${timeout ? `${timeout} s` : "no limit"}`));
}
