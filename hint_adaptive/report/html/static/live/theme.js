// The theme follows the system's, unless the reader has chosen the other one.

const darkRule = [...document.styleSheets[0].cssRules].find((rule) => rule.media?.mediaText.includes("prefers-color-scheme"));
const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
const THEME_MEDIA = { system: darkRule.media.mediaText, dark: "screen", light: "not all" };
const THEME_KEY = "hint-adaptive theme";

function applyTheme() {
  darkRule.media.mediaText = THEME_MEDIA[localStorage[THEME_KEY]] ?? THEME_MEDIA.system;
}

function themeButton() {
  const other = (localStorage[THEME_KEY] ?? systemTheme()) === "dark" ? "light" : "dark";
  function choose() {
    if (other === systemTheme()) localStorage.removeItem(THEME_KEY);
    else localStorage[THEME_KEY] = other;
    applyTheme();
    update();
  }
  return button(other === "dark" ? "Dark theme" : "Light theme", choose, { class: "quiet" });
}

addEventListener("storage", applyTheme);
applyTheme();
