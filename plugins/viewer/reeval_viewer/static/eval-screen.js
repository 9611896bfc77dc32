// One eval in full: its lifts, every check, its cases, and its trend.

import { breakdown } from "./breakdown.js";
import { fill, h } from "./dom.js";
import { failureList } from "./failures.js";
import { caseGrid, evalGrid } from "./grid.js";
import { liftPlot } from "./lift-plot.js";
import { empty, section } from "./parts.js";
import { isNamed } from "./routes.js";
import { trendCard } from "./trend.js";

export function evalScreen(run, route) {
  const [name, cells] = [...run.evals].find(([each]) => isNamed(each, route.eval)) ?? [];
  if (!cells) throw new Error(`run ${run.name} has no eval "${route.eval}".`);
  const groups = run.groups.filter((group) => group.eval === name);
  const trend = h("div", h("div.card", empty("Reading earlier runs…")));
  run.history().then(
    (past) => fill(trend, trendCard(run, past, name, true)),
    (error) => fill(trend, empty(error.message)),
  );
  return {
    title: name,
    content: [
      h("div.heading", h("div.grows", h("a.hint", { href: run.link("overview") }, "← Overview"), h("h1", name))),
      liftPlot(run, groups),
      evalGrid(run, new Map([[name, cells]])),
      groups.map((group) => breakdown(run, group, { brief: false, titled: groups.length > 1 })),
      caseGrid(run, cells),
      failureList(run, cells),
      section("Trend", "Pass rate in each run, oldest first", trend),
    ],
  };
}
