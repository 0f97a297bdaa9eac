// Signing in and out.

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

// What one token was shown, such as a model's source, is not kept for the next.
function forget() {
  views.clear();
  Object.assign(state, NO_STUDY, { role: null, trouble: null, heard: null, studies: null, form: null, shared: null });
}

function signIn(token) {
  if (!/^[ -~]+$/.test(token)) return signOut("That is not a token.");
  sessionStorage.token = token;
  forget();
  state.asking = false;
}

function signOut(denied) {
  sessionStorage.removeItem("token");
  forget();
  update({ denied });
}

// Tabs pass the token to each other, so that it is never stored for longer than one of them is open.
const tabs = new BroadcastChannel(`hint-adaptive ${BASE}`);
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

const share = () => act(null, async () => update({ shared: (await get("read-token")).token }));

function shareCard() {
  const local = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  return card("share", "A read-only link to this view", [copyButton("Copy"), button("Close", () => update({ shared: null }), { class: "quiet" })],
    h("code", { class: "pasted" }, BASE + link({ token: state.shared })),
    hint("Whoever has it can view and download every study of this service, and can change nothing.",
      local && " This address works only on this computer, or through the same tunnel. To anyone else, send a study's HTML report."));
}
