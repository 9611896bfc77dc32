// Shows the screen that the address names, and keeps it up to date while the run goes on.

import { attemptScreen, pairScreen } from "./attempt-screen.js";
import { attemptsScreen } from "./attempts-screen.js";
import { fill, h, visible } from "./dom.js";
import { evalScreen } from "./eval-screen.js";
import { drawBar, notify, startFrame } from "./frame.js";
import { historyScreen } from "./history-screen.js";
import { joinRun } from "./model.js";
import { overviewScreen } from "./overview-screen.js";
import { currentRoute, link } from "./routes.js";
import { source } from "./source.js";

const POLL_MS = 1000;

/**
 * A screen is a function of the run and the route that gives `{title, content}`. It is drawn again when the run
 * changes, unless it also gives `update(run)`. `leave()` stops what it has started.
 */
const SCREENS = new Map([
  ["overview", overviewScreen],
  ["eval", evalScreen],
  ["attempts", attemptsScreen],
  ["attempt", attemptScreen],
  ["pair", pairScreen],
  ["history", historyScreen],
]);

const stage = document.getElementById("screen");
let currentRun = null;
let currentScreen = null;
let drawings = 0;
let wantsSearch = false;

// Each entry of the browser's history has a name, so that Back returns to the same place in a long list.
const scrolled = new Map();
let visit = null;

// The history is costly, so a screen keeps it until it is left or its run ends.
let keptHistory = null;

async function loadRun(name) {
  return { ...joinRun(await source.run(name)), history: () => (keptHistory ??= source.history()) };
}

function problemScreen(error) {
  const start = h("a.button", { href: "#" }, "Go to the overview");
  return {
    title: "Not shown",
    content: h("div.problem", h("h1", "This can't be shown"), h("p", `reeval: ${error.message}`), start),
  };
}

/** Does `redraw`, and then gives the focus and the unfolded parts back to the elements that took their places. */
function keepingPlace(redraw) {
  const controls = () => [...document.querySelectorAll("a, button, input, select, summary")];
  const nameOf = (element) => element.id || element.getAttribute("href") || element.textContent.replace(/[\d,]+/g, "");
  const alike = (name) => controls().filter((element) => nameOf(element) === name);
  const focused = controls().includes(document.activeElement) && nameOf(document.activeElement);
  const place = alike(focused).indexOf(document.activeElement);
  const unfolded = new Set([...stage.querySelectorAll("details[open] > summary")].map(nameOf));
  redraw();
  for (const summary of stage.querySelectorAll("summary")) summary.parentElement.open ||= unfolded.has(nameOf(summary));
  alike(focused)[place]?.focus({ preventScroll: true });
}

async function show({ again }) {
  const route = currentRoute();
  const drawing = ++drawings;
  let run = currentRun;
  let next;
  stage.ariaBusy = "true";
  if (!again) currentScreen?.leave?.();
  if (!again || !run.running) keptHistory = null;
  try {
    if (!run || (route.run && route.run !== run.name)) run = await loadRun(route.run);
    next = await (SCREENS.get(route.screen) ?? overviewScreen)(run, route);
  } catch (error) {
    next = problemScreen(error);
  }
  if (drawing !== drawings) return next.leave?.();
  [currentRun, currentScreen] = [run, next];
  document.title = visible(`${next.title} · reeval`);
  stage.classList.toggle("wide", Boolean(next.wide));
  stage.ariaBusy = null;
  const draw = () => {
    drawBar(run, route.screen);
    fill(stage, next.content);
  };
  if (again) return keepingPlace(draw);
  const focusedId = document.activeElement.id;
  draw();
  if (drawing > 1)
    (document.getElementById(wantsSearch ? "search" : focusedId) ?? stage).focus({ preventScroll: true });
  wantsSearch = false;
  scrollTo(0, scrolled.get(history.state) ?? 0);
  if (!scrolled.has(history.state)) stage.querySelector(".timeline mark")?.scrollIntoView({ block: "center" });
  visit = history.state ?? `${performance.timeOrigin + drawing}`;
  history.replaceState(visit, "");
}

function updateInPlace(run) {
  keepingPlace(() => {
    drawBar(run, currentRoute().screen);
    currentScreen.update(run);
  });
}

async function catchUp(newestKnown) {
  const run = currentRun;
  const { version, latest } = await source.state(run.name);
  const newer = newestKnown && latest > newestKnown && latest !== run.name;
  notify(newer && ["A newer run has started. ", h("a", { href: link("overview", { run: latest }) }, "Follow it")]);
  if (version !== run.version) {
    const changed = await loadRun(run.name);
    if (currentRun === run && !stage.ariaBusy) {
      currentRun = changed;
      await (currentScreen.update ? updateInPlace(changed) : show({ again: true }));
    }
  }
  return newestKnown ?? latest;
}

/** Waits longer after a slow answer, so that watching a large run takes little from the run itself. */
async function follow(newestKnown) {
  const started = performance.now();
  try {
    if (currentRun && (!document.hidden || !newestKnown)) newestKnown = await catchUp(newestKnown);
  } catch (error) {
    notify(`This page is no longer updated: ${error.message}`);
  }
  setTimeout(follow, Math.max(POLL_MS, 4 * (performance.now() - started)), newestKnown);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  scrolled.set(visit, scrollY);
  show({ again: false });
});
startFrame(() => {
  const box = document.getElementById("search");
  if (box) return box.focus();
  wantsSearch = true;
  location.hash = link("attempts", { run: currentRun?.name });
});
await show({ again: false });
if (source.served) follow();
