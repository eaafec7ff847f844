// Lays out a report that the server has put in words. The signing dialog shows its draft with the same sections.

import { h } from "../lib/dom.js";
import { cropUrl } from "../lib/findings.js";
import { facts } from "../lib/widgets.js";
import { imagesRemoved } from "../lib/words.js";

export function reportDocument({ letterhead, title, subtitle, sections }, imagesRemovedAt) {
  const { name, address, logo } = letterhead;
  return [
    (name || address || logo) &&
      h(
        "div.letterhead",
        h("div", h("b", name), h("p.muted", address)),
        logo && h("img", { src: `data:image/jpeg;base64,${logo}`, alt: "The laboratory's logo" }),
      ),
    h("header", h("h1", title), h("b", subtitle)),
    sections.map((section) => reportSection(section, { imagesRemovedAt })),
  ];
}

export function reportSection(section, { heading = "h2", imagesRemovedAt } = {}) {
  const { kind, title, paragraphs, pictures } = section;
  const figure = (at) =>
    h("figure", h("img", { src: cropUrl(at, at.plane, at.side_um), alt: "A confirmed cell" }), h("figcaption", at.caption));
  return h(
    `section.report-section.${kind}`,
    { tabindex: kind === "comments" && 0 }, // the dialog may scroll them
    title && h(kind === "result" ? "strong" : heading, title),
    section.facts.length > 0 && facts(section.facts.map(({ name, value }) => [name, h("bdi", value)])),
    paragraphs.map((text) => h("p", h("bdi", text))),
    pictures.length > 0 && (imagesRemovedAt ? h("p", imagesRemoved(imagesRemovedAt)) : h("div.figures", pictures.map(figure))),
  );
}
