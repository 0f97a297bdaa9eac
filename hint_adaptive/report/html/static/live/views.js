// The views that the page on show wants. Each is asked for again only when there are newer results.

const VIEWS_MS = 300;
const REST = 3; // Drawing takes the service's time from the study, so rest this many times as long.
const KEPT_VIEWS = 24;
const views = new Map();

// A view's key holds its study's time of creation, so none can pass for that of a namesake.
function view(status, rest, keys = {}, manner = {}) {
  const key = `${status.created} ${pathOf(status.name, rest, keys)}`;
  return { key, status, path: pathOf(status.name, rest, { ...keys, ...manner }), held: views.get(key) ?? {} };
}

const editionOf = ({ evaluations, failures, state: now }) => `${evaluations} ${failures} ${now}`;

// The analysis trails a running study's count, so a view that holds its own count is asked for until it catches up.
function counted(asked) {
  const { status, held } = asked;
  return { ...asked, edition: editionOf(status), again: held.data && held.data.evaluations !== status.evaluations };
}

// For a view that is drawn from the same results as the ranking.
function following(asked, ranking) {
  const { status } = asked;
  return { ...asked, evaluations: ranking.evaluations, edition: `${editionOf({ ...status, ...ranking })} ${status.budget} ${status.settings.timeout}` };
}

const rankingView = (status, output) => counted(view(status, "/views/ranking", { output }));
const asOf = ({ held, status }) => held.data && held.evaluations < status.evaluations && `As of ${count(held.evaluations)} evaluations.`;

const pollViews = poller(async (wanted) => {
  const started = performance.now();
  let running = false;
  for (const { key, path, status, edition, evaluations, held, again } of currentPage().wants?.() ?? []) {
    running ||= status.state === "running";
    if (held.edition === edition && held.path === path && !again) continue;
    const answer = await get(path).then((data) => ({ data, edition }), (error) => {
      if (!(error instanceof Refusal)) throw error;
      return { refusal: error.message, edition: error.status === 422 && edition };
    });
    if (!wanted()) return;
    views.delete(key);
    views.set(key, { ...answer, path, evaluations });
    if (views.size > KEPT_VIEWS) views.delete(views.keys().next().value);
    update();
    if (!answer.edition) return 2 * STATUS_MS;
  }
  return running ? Math.max(VIEWS_MS, REST * (performance.now() - started)) : VIEWS_MS;
}, VIEWS_MS, () => 2 * STATUS_MS);

const awaited = ({ held }, words = "Loading…") => h("p", { class: "empty card" }, held.refusal ?? words);
