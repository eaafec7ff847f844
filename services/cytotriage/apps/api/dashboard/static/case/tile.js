import { cropSideUm, isPlace } from "../lib/findings.js";
import { fill, h } from "../lib/dom.js";
import { constants, isBlinded } from "../lib/session.js";
import { capitalised } from "../lib/words.js";

const RETRY_MS = 3000;
const NAMES = { cell: "Cell", group: "Group", area: "Area", added: "Added" };

/** One finding's picture and caption. `data-picture` is "waiting", "loading", "shown" or "failed". */
export class Tile {
  #url;
  #image = h("img", { alt: "", draggable: "false" });
  #verdict = h("span.verdict");

  constructor(box, index, total, onSettled) {
    this.box = box;
    const { finding } = box;
    const barUm = [100, 50].find((um) => cropSideUm(finding) > 3 * um) ?? 20;
    const bar = h("span.bar", `${barUm} µm`);
    bar.style.width = `${(box.side * barUm) / cropSideUm(finding)}px`;
    // The machine's findings have their number in their id, as in the reports.
    const rank = finding.kind === "added" ? box.position : finding.id.slice(1);
    const others = Object.entries(finding.other_verdicts).map(([name, verdict]) =>
      h("span", { "data-verdict": verdict }, `${name}: ${verdict}`),
    );
    const earlier = finding.found_earlier && h("span", { "data-verdict": "confirmed" }, "Counted earlier");
    this.element = h(
      isPlace(finding) ? "div.tile.place" : "div.tile",
      {
        id: `finding-${finding.id}`,
        role: "option",
        "aria-posinset": index + 1,
        "aria-setsize": total,
        "data-kind": finding.tile ? "tile" : finding.kind,
      },
      h("div.picture", this.#image, isPlace(finding) && placeMarks(finding), bar, h("span.others", earlier, others)),
      h(
        "div.caption",
        h("b", h("span", { class: finding.kind === "cell" && "unseen" }, `${NAMES[earlier ? "cell" : finding.kind]} `), rank),
        measure(finding),
        this.#verdict,
      ),
    );
    Object.assign(this.element.style, {
      left: `${box.left}px`,
      top: `${box.top}px`,
      width: `${box.side}px`,
      height: `${box.height}px`,
    });
    this.picture = "waiting";
    this.#image.onload = () => {
      this.picture = "shown";
      onSettled(this);
    };
    this.#image.onerror = () => {
      this.picture = "failed";
      onSettled(this);
      setTimeout(() => {
        if (this.picture === "failed") this.picture = "waiting";
        onSettled(this);
      }, RETRY_MS);
    };
  }

  get picture() {
    return this.element.dataset.picture;
  }

  set picture(state) {
    this.element.dataset.picture = state;
  }

  show({ verdict, isCurrent, url }) {
    if (this.element.dataset.verdict !== verdict) {
      this.element.dataset.verdict = verdict;
      fill(this.#verdict, capitalised(verdict));
    }
    if (this.element.ariaSelected !== String(isCurrent)) this.element.ariaSelected = isCurrent;
    if (url !== this.#url) [this.#url, this.picture] = [url, "waiting"];
  }

  load() {
    this.picture = "loading";
    this.#image.src = this.#url;
  }
}

function placeMarks(place) {
  const ring = h("span.ring");
  ring.style.inset = `${50 - (50 * place.diameter_um) / cropSideUm(place)}%`;
  return [ring, place.shows_chromogen && h("span.chromogen", "Brown or red")];
}

function measure(finding) {
  if (isPlace(finding)) return h("span.cause", `${constants.cause_labels[finding.cause]}, ${Math.round(finding.diameter_um)} µm`);
  return finding.score !== undefined && !isBlinded() && h("span.muted.score", finding.score.toFixed(3));
}
