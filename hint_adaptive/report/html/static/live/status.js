// Keeps the studies' status up to date, and says so when it is not.

const NO_STUDY = { status: null, focused: null, typed: null, typedTimeout: null, filter: "", rows: undefined, unfolded: null };

function studyNews(status) {
  const before = state.status;
  // A name may be deleted and given to another study between two looks.
  const replaced = before && before.created !== status.created;
  const rebudgeted = before && before.budget !== status.budget;
  const outdated = state.focused?.refusal ? rebudgeted || before?.state !== status.state : before?.focus && !status.focus;
  return { ...(replaced && NO_STUDY), ...(rebudgeted && { typed: null, refusal: null }), ...(outdated && { focused: null }), status };
}

const pollStatus = poller(async (wanted) => {
  const role = state.role && !state.trouble ? state.role : (await getSoon("service")).role;
  if (wanted() && role !== state.role) update({ role });
  const { study } = place();
  const answers = await Promise.all((study ? [studyPath()] : ["studies", "simulators"]).map(getSoon));
  if (!wanted()) return;
  // A request that was cut off may never end, and one for a study that has since stopped is not worth waiting for.
  const afresh = state.trouble || !state.heard || (study && ["state", "created"].some((key) => state.status?.[key] !== answers[0][key]));
  const news = study ? studyNews(answers[0]) : { studies: answers[0], simulators: answers[1] };
  update({ ...news, trouble: null, gone: false, lapsed: false, heard: new Date() });
  if (afresh) pollViews();
}, STATUS_MS, (error) => {
  const gone = error instanceof Refusal && error.status === 404;
  update({ ...(gone && NO_STUDY), gone, trouble: reason(error) });
  return 2 * STATUS_MS;
});

// A tab that was hidden, or a computer that slept, has had no error, and yet what it shows is old.
function checkAge() {
  const lapsed = Boolean(state.heard) && Date.now() - state.heard > PATIENCE_MS;
  if (lapsed !== Boolean(state.lapsed)) update({ lapsed });
}

// While a box is marked the page holds still, and only the notice says so.
const isStale = () => Boolean(state.trouble || (state.lapsed && !state.pointer?.anchor));
const stateBadge = (now) => (isStale() ? h("span", { class: "badge" }, `last seen ${now}`) : badge(now));

function ageNotice() {
  const { trouble, gone, lapsed, heard, status, pointer } = state;
  if (gone || !(trouble || lapsed)) return null;
  const extent = status ? `${count(status.evaluations)} evaluations, at ` : "";
  const age = heard ? `This page is as of ${extent}${heard.toLocaleString()}. ` : "";
  if (trouble) return `${trouble} ${age}Trying again…`;
  return age + (pointer?.anchor ? "It holds still while you mark a box." : "Catching up…");
}
