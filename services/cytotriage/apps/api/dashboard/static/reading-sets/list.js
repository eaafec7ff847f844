import { ReadingSetService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { button, none, table } from "../lib/widgets.js";
import { dateTime, number } from "../lib/words.js";
import { openNewSet } from "./dialogs.js";
import { isOrganiser, KEYS, readingPath, setPath } from "./words.js";

const NO_SETS = "No reading sets yet. A set lets people read stored slides on their own, to validate, test or train.";

export const areSetsInUse = async () =>
  isOrganiser() || ReadingSetService.ListReadingSets().then(({ sets }) => sets.length > 0, () => false);

export async function showSets({ root, signal }) {
  const { sets } = await ReadingSetService.ListReadingSets();
  bindKeys("Reading sets", [isOrganiser() && { keys: ["a"], does: "Make a set", run: openNewSet }], signal);
  const making = isOrganiser() && button("Make a set", openNewSet, { key: "a", kind: "primary" });
  fill(
    root,
    h(
      "div.sheet",
      h("div.title-row", h("h1", "Reading sets"), making),
      h("div.list", table(["Set", "Slides", "Key", "Made", "State", "Your reading"], sets.map(setRow), NO_SETS)),
    ),
  );
}

function setRow({ id, name, slides, key, created_at, closed_at, rounds }) {
  const own = rounds.find((round) => round.next_reading_id);
  return h(
    "tr",
    h("th", { scope: "row" }, h("a", { href: `#${setPath(id)}` }, h("bdi", name))),
    h("td", number(slides)),
    h("td", KEYS[key]),
    h("td.muted", dateTime(created_at)),
    h("td", closed_at ? "Closed" : "Open"),
    h("td", own ? h("a", { href: `#${readingPath(own.next_reading_id)}` }, `${number(slides - own.called)} to read`) : none()),
  );
}
