// What surrounds every screen: the bar, notices, the theme and the keys.

import { fill, h, icon } from "./dom.js";
import { statusBadge, when } from "./parts.js";

const THEME_KEY = "reeval-theme";
const TABS = [
  ["Overview", "o", ["overview", "eval"]],
  ["Attempts", "a", ["attempts", "attempt", "pair"]],
  ["History", "h", ["history"]],
];

/** Storage can be barred, as in a sandboxed frame. The theme then lasts until the page is left. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** The system's theme is stored as no choice at all, so that the page follows the system again. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const { dataset } = document.documentElement;
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted;
  withStorage((storage) => storage.setItem(THEME_KEY, dataset.theme));
}

export function drawBar(run, screenName) {
  const tab = ([label, key, screens]) =>
    h(
      "a",
      { href: run.link(screens[0]), "aria-current": screens.includes(screenName) && "page", "aria-keyshortcuts": key },
      label,
    );
  fill(
    document.getElementById("bar"),
    h("button.skip", { onclick: () => document.getElementById("screen").focus() }, "Skip to the content"),
    h("span.brand", icon("logo"), "reeval"),
    h("nav", { "aria-label": "Screens" }, run && TABS.map(tab)),
    run && h("span.which", h("span.hint", { title: run.name }, when(run.createdAt) || run.name), statusBadge(run)),
    h(
      "button.plain",
      { id: "theme", onclick: switchTheme, "aria-label": "Switch between light and dark" },
      icon("theme"),
    ),
  );
}

export function notify(...content) {
  const notice = document.getElementById("notice");
  const fresh = h("p", content);
  if (fresh.textContent !== notice.textContent) fill(notice, fresh.textContent && fresh);
}

export function startFrame(goToSearch) {
  document.documentElement.dataset.theme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? "";
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    if (event.key === "/") {
      event.preventDefault();
      goToSearch();
    } else if (/^[a-z]$/.test(event.key)) {
      document.querySelector(`[aria-keyshortcuts="${event.key}"]`)?.click();
    }
  });
}
