// Each variant's lift with its interval, on one scale.

import { folded, h } from "./dom.js";
import { inSteps, plural, section, sentence, verdictBadge } from "./parts.js";

const LIFTS_AT_ONCE = 12;
const MOST_REMARKS = 6;
const URGENCY = { bad: 0, good: 1, warning: 2 };

/** The half-width of the scale, as a fraction: the smallest round one that holds every interval. */
function reachOf(variants) {
  const widest = variants.reduce((most, { lift }) => Math.max(most, -(lift?.low ?? 0), lift?.high ?? 0), 0);
  return [0.02, 0.1, 0.2, 0.3, 0.5].find((reach) => reach >= widest) ?? 1;
}

function track(lift, reach) {
  if (!lift) return h("div.track");
  const at = (value) => `${50 + (50 * value) / reach}%`;
  const place = { "--low": at(lift.low), "--high": at(lift.high), "--estimate": at(lift.estimate) };
  const label = `${lift.points} points, 95% interval ${lift.span}`;
  return h(
    `div.track.${lift.verdict.tone}`,
    { ...place, role: "img", "aria-label": label },
    h("span.interval"),
    h("span.estimate"),
  );
}

function axis(reach) {
  const ticks = [-1, -0.5, 0, 0.5, 1].map((part) => Math.round(part * reach * 100));
  const scale = h(
    "div.ticks",
    ticks.map((tick) => h("span", tick > 0 ? `+${tick}` : tick)),
  );
  const ends = h("div.ends", h("span", "← worse"), h("span", "better →"));
  return h("div.lift.axis", { "aria-hidden": "true" }, h("div.scale", scale, ends));
}

function liftRow(run, cell, reach, titled) {
  const { group, lift } = cell;
  const baseline = group.cells[0];
  const rates = [h("bdi", baseline.arm), ` ${baseline.percent} → `, h("bdi", cell.arm), ` ${cell.percent}`];
  return h(
    "div.lift",
    h(
      "div.subject",
      h("a", { href: run.link("eval", { eval: cell.eval }) }, titled ? group.title : cell.arm),
      h("div.hint", rates),
    ),
    track(lift, reach),
    h("div.size", lift && [h("strong", lift.points), h("div.hint", lift.span)]),
    h("div.verdict", lift ? [verdictBadge(lift), h("div.hint", `p ${lift.p}`)] : h("span.hint", "no lift")),
  );
}

export function liftPlot(run, groups) {
  const compared = groups.filter((group) => group.compared);
  const variants = compared.flatMap((group) => group.cells.slice(1));
  if (!variants.some((cell) => cell.lift)) return null;
  const urgency = (cell) => URGENCY[cell.lift?.verdict.tone] ?? 3;
  if (variants.length > LIFTS_AT_ONCE) variants.sort((a, b) => urgency(a) - urgency(b));
  const reach = reachOf(variants);
  const titled = compared.length > 1;
  const rows = h("div");
  const more = inSteps("lifts", rows, variants, LIFTS_AT_ONCE, (cell) => liftRow(run, cell, reach, titled));
  const remarks = compared.flatMap((group) =>
    group.remarks.map((remark) => ({ ...remark, text: titled ? `${group.title}, ${remark.text}` : remark.text })),
  );
  const said = () => h("div.remarks", remarks.map(sentence));
  return section(
    "Lift",
    "Points of pass rate over the baseline, with the 95% interval",
    h("div.card", rows, axis(reach), more),
    remarks.length > MOST_REMARKS
      ? folded(".aside", `${plural(remarks.length, "remark")} on these lifts`, said)
      : said(),
  );
}
