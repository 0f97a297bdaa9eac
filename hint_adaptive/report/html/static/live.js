// The live page's frame, and which of the screens in live/ is on show.

function currentPage() {
  const { study, compare, new: wish } = place();
  if (study) return { show: studyPage, wants: studyWants, title: study };
  if (compare) return { show: comparePage, wants: compareWants, title: "Compare" };
  return wish ? { show: formPage, title: "New study", open: openForm } : { show: homePage };
}

function app() {
  const { role, refusal, notice, shared } = state;
  const signedIn = Boolean(sessionStorage.token);
  const page = currentPage();
  const age = signedIn && ageNotice();
  return h("div", {},
    masthead(h("nav", {}, h("a", { class: "brand", href: "#" }, "hint-adaptive"), page.title && h("a", { href: "#" }, "All studies")),
      role && [isOperator() ? "Operator " : "Read only ", !page.open && button("Read-only link", share, { class: "quiet" }), themeButton(), button("Sign out", leave, { class: "quiet" })]),
    h("div", { class: "toasts", role: "status" },
      age && h("p", { class: `banner ${state.trouble ? "bad" : ""}` }, age),
      signedIn && refusal && h("p", { class: "banner bad" }, refusal, " ", button("Dismiss", () => update({ refusal: null }))),
      notice && h("p", { class: "banner" }, notice)),
    h("main", { class: signedIn && isStale() && !state.gone && "stale" },
      h("div", {}, shared && shareCard()),
      h("div", { id: `screen-${signedIn && page.show.name}` }, signedIn ? page.show() : signInPage())));
}

function navigate() {
  const { token, study } = place();
  if (token) {
    signIn(token);
    history.replaceState(null, "", link({ token: null }));
  }
  const page = currentPage();
  // The list was not followed while a study was on show, nor a study while it was not.
  if (study !== state.study) Object.assign(state, NO_STUDY, { trouble: null, gone: false, heard: null, lapsed: false, studies: null });
  if (study !== state.study || page.show !== state.screen) scrollTo(0, 0);
  document.title = page.title ? `${page.title} · hint-adaptive` : "hint-adaptive";
  update({ study, screen: page.show, pointer: null, refusal: null, shared: null });
  if (sessionStorage.token) page.open?.();
  pollStatus();
  pollViews();
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => {
  checkAge();
  pollStatus();
});
setInterval(checkAge, STATUS_MS);
navigate();
state.asking = !sessionStorage.token;
if (state.asking) tabs.postMessage({ asks: true });
