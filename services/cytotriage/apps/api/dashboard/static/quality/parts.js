// What the sections of the quality page share. A figure that the server leaves out is not estimable.

import { h } from "../lib/dom.js";

export const NOT_ESTIMABLE = "not estimable";

export const section = (title, method, ...content) => h("section", h("h2", { tabindex: "-1" }, title), h("p.method", method), content);

export function jumpTo(section) {
  section.scrollIntoView();
  section.querySelector("h2").focus();
}

export const orNotEstimable = (value, format) => (value === undefined ? h("i.muted", NOT_ESTIMABLE) : format(value));
export const row = (heading, ...cells) => h("tr", h("th", { scope: "row" }, heading), cells.map((cell) => h("td", cell)));

export function duration(seconds) {
  if (seconds === undefined) return NOT_ESTIMABLE;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${(seconds / 3600).toFixed(1)} h` : `${(seconds / 86_400).toFixed(1)} days`;
}
