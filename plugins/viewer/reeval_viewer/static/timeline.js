// A transcript as a timeline. Messages are open, and tool calls and reasoning are folded.

import { folded, h, icon } from "./dom.js";
import { empty, marked } from "./parts.js";
import { patternFor, stepTexts } from "./source.js";

function stepBody(step, query) {
  const prose = ["prompt", "text", "reasoning"].includes(step.kind);
  const part = ([label, text]) => [label && h("div.label", label), h(prose ? "div.prose" : "pre", marked(text, query))];
  return step.parts.length ? step.parts.map(part) : h("div.hint", "No input or output was recorded.");
}

function stepItem(step, query) {
  const head = [
    h("strong", marked(step.title, step.kind === "tool" && query)),
    step.kind === "tool" && !step.ok && h("span.badge.bad", "failed"),
    h("span.gist", marked(step.gist, query)),
    h("span.hint", step.took && h("span.took", `took ${step.took}`), step.at && `+${step.at}`),
  ];
  const hit = Boolean(query) && stepTexts(step).some((text) => patternFor(query).test(text));
  const content = ["tool", "reasoning", "other"].includes(step.kind)
    ? folded("", head, () => stepBody(step, query), hit)
    : [h("div.head", head), step.parts.length > 0 && stepBody(step, query)];
  return h(
    `li.step.is-${step.kind}${step.ok ? "" : ".failed"}`,
    h("span.knot", icon(step.ok ? step.kind : "bad")),
    h("div.content", content),
  );
}

export function timelineCard(steps, query) {
  if (!steps.length) return h("div.card", empty("No transcript was recorded."));
  return h(
    "ol.card.timeline",
    steps.map((step) => stepItem(step, query)),
  );
}

export function unfoldButton(card) {
  const onclick = ({ currentTarget: button }) => {
    const open = button.textContent === "Unfold all";
    for (const details of card.querySelectorAll("details")) details.open = open;
    button.textContent = open ? "Fold all" : "Unfold all";
  };
  return card.querySelector("details") && h("button.plain", { onclick }, "Unfold all");
}
