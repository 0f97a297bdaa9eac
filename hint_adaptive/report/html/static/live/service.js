// Calls to the service. The page asks again and again and keeps no connection, so a restart is only a gap.

const STATUS_MS = 700;
const PATIENCE_MS = 5000; // A service that is stopped or cut off refuses nothing: it only stays silent.

// A proxy may serve the page under a prefix, with or without a final slash.
const BASE = location.origin + location.pathname.replace(/\/?$/, "/");

class Refusal extends Error {}

async function call(path, method = "GET", body = undefined, signal = undefined) {
  const headers = { Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json" };
  const response = await fetch(`${BASE}v1/${path}`, { method, headers, body: JSON.stringify(body), cache: "no-store", signal });
  if (response.ok) return response;
  const { status } = response;
  const { detail } = await response.json().catch(() => ({}));
  if (typeof detail !== "string") throw Object.assign(new Error(), { status });
  if (status === 401) signOut("That token is not this service's.");
  throw Object.assign(new Refusal(detail), { status });
}

const get = async (path) => (await call(path)).json();
const post = async (path, body) => (await call(path, "POST", body)).json();
const getSoon = async (path) => (await call(path, "GET", undefined, AbortSignal.timeout(PATIENCE_MS))).json();
const pathOf = (study, rest = "", keys = {}) => `studies/${encodeURIComponent(study)}${rest}?${query(keys)}`;
const studyPath = (rest, keys) => pathOf(place().study, rest, keys);
const reason = (error) =>
  error instanceof Refusal ? error.message : `The service is not answering${error.status ? ` (a proxy says ${error.status})` : ""}.`;
const isOperator = () => state.role === "operator";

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
      if (sessionStorage.token && !document.hidden && wanted()) wait = await task(wanted);
    } catch (error) {
      if (wanted()) wait = onError(error);
    }
    if (turn === latest) timer = setTimeout(restart, wait ?? pause);
  }
  return restart;
}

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
