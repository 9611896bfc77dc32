// The first screen: did it help?

import { breakdown } from "./breakdown.js";
import { h } from "./dom.js";
import { failureList } from "./failures.js";
import { evalGrid } from "./grid.js";
import { liftPlot } from "./lift-plot.js";
import { isDecided } from "./model.js";
import { disc, facts, figure, meter, section, sentence } from "./parts.js";

const MOST_BREAKDOWNS = 4;

/** Sets a sentence's claim apart from the figures that follow it. */
function typeset(text) {
  const end = text.search(/(?<=:) [+-]?[\d.e-]+ points against /);
  return end < 0 ? h("span", text) : h("span", text.slice(0, end), h("span.evidence", text.slice(end)));
}

function hero(run) {
  const answers = run.answers.filter((answer) => answer.strong);
  const compared = run.groups.some((group) => group.compared);
  const answer = ({ text, tone }) =>
    h("span.answer", disc(tone, null, tone === "warning" && compared ? "unsure" : tone), typeset(text));
  return h(
    "div.hero",
    run.answers.filter((each) => !each.strong).map(sentence),
    h(`h1${answers.length > 1 ? ".several" : ""}`, answers.map(answer)),
    totals(run),
  );
}

function totals(run) {
  const { passed, failed, infraErrors, skipped } = run.counts;
  const count = (number, label, outcome) =>
    h("a", { href: run.link("attempts", { outcome }) }, h("strong", figure(number)), ` ${label}`);
  const done = run.attempts.length;
  return h(
    "div.totals",
    count(passed, "passed", "pass"),
    count(failed, "failed", "fail"),
    count(infraErrors, infraErrors === 1 ? "infra error" : "infra errors", "infra_error"),
    skipped > 0 && count(skipped, "skipped", "skipped"),
    run.tokens && h("span", h("strong", run.tokens), " tokens"),
    run.cost && h("span", h("strong", run.cost), " spent"),
    run.running && h("span.progress", meter(done / (done + run.missing || 1)), `${figure(run.missing)} to go`),
  );
}

function breakdowns(run) {
  const quiet = (group) => !group.cells.some((cell) => cell.failedGate || isDecided(cell));
  const groups = run.groups.toSorted((a, b) => quiet(a) - quiet(b)).slice(0, MOST_BREAKDOWNS);
  return [
    groups.map((group) => breakdown(run, group, { brief: true, titled: run.groups.length > 1 })),
    run.groups.length > groups.length &&
      h("p.hint", "For the effort and checks of another eval, open it from the results above."),
  ];
}

export function overviewScreen(run) {
  const notes = run.notes.map((text) => sentence({ text, tone: "plain" }));
  return {
    title: "Overview",
    content: [
      hero(run),
      // What to do about a failed gate or an unfinished run belongs with the answer. The last line repeats the totals.
      !run.running && run.ending.length > 1 && h("div.card.padded.advice", run.ending.slice(0, -1).map(sentence)),
      liftPlot(run, run.groups),
      evalGrid(run, run.evals),
      breakdowns(run),
      failureList(run, run.cells),
      notes.length > 0 && section("Notes", null, h("div.card.padded", notes)),
      section("About this run", null, h("div.card.padded.about", facts([["Run", run.name], ...run.stack]))),
    ],
  };
}
