// Only the tiles in and near the view exist, so 5,000 cells cost no more than 50.

import { cropUrl, isPlace } from "../lib/findings.js";
import { clamp, fill, h } from "../lib/dom.js";
import { layOut, neighbour } from "./gallery-layout.js";
import { Tile } from "./tile.js";

const AHEAD_PX = 400;
// Few enough that pictures which were scrolled past do not hold up those in view.
const MAX_LOADING = 12;
// Moving this far in several steps within this time is too fast to look at, so pictures wait until it stops.
const RUSH = { steps: 3, distancePx: 400, withinMs: 300, overAfterMs: 120 };
// Longer than a held arrow key stays on a place, so that passing over one does not count as viewing it.
const VIEWED_AFTER_MS = 500;

export class Gallery {
  #content = h("div.gallery-content", { role: "presentation" });
  #boxes = [];
  #tiles = new Map();
  #loading = new Set();
  #view = { top: 0, height: 0, width: 0 };
  #dwell = {};
  #recentSteps = [];
  #rushTimer;
  #onFilled;

  /** `onViewed` is given a place that the reader has chosen, and has had in view for long enough. */
  constructor(review, { onJump, onViewed, signal }) {
    Object.assign(this, { review, onViewed, signal });
    /** Resolves when every picture in view has first loaded, or failed. */
    this.filled = new Promise((resolve) => (this.#onFilled = resolve));
    const findingAt = (event) =>
      [...this.#tiles.values()].find((tile) => tile.element.contains(event.target))?.box.finding;
    this.element = h(
      "div.gallery",
      { role: "listbox", tabindex: 0, "aria-label": "Gallery", "aria-busy": "true" },
      this.#content,
    );
    this.element.addEventListener("click", (event) => review.select(findingAt(event)));
    this.element.addEventListener("dblclick", (event) => findingAt(event) && onJump());
    this.element.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    review.on(["findings"], () => this.#layOut());
    review.on(["current"], () => this.#reveal());
    review.on(["verdicts", "plane"], () => this.#draw());
    document.addEventListener("visibilitychange", () => this.#draw(), { signal });
    document.querySelector(".page").addEventListener("scroll", () => this.#draw(), { passive: true, signal });
    const resizes = new ResizeObserver(() => this.#resized());
    resizes.observe(this.element);
    signal.addEventListener("abort", () => {
      resizes.disconnect();
      clearTimeout(this.#dwell.timer);
    });
  }

  /** Whether the reader can see this finding's picture now. */
  isSeen(finding) {
    const tile = this.#tiles.get(finding.id);
    if (tile?.picture !== "shown" || document.hidden || this.signal.aborted) return false;
    // On a small screen the page scrolls too, and may hide part of the gallery.
    const [own, page] = [this.element, this.element.closest(".page")].map((each) => each.getBoundingClientRect());
    const top = own.top + tile.box.top - this.#view.top;
    const shownPx = Math.min(top + tile.box.side, own.bottom, page.bottom) - Math.max(top, own.top, page.top);
    return shownPx >= 0.9 * Math.min(tile.box.side, own.height, page.height);
  }

  move(key) {
    const { findings, index } = this.review;
    if (index < 0) return;
    const rowsInView = Math.max(1, Math.floor(this.#view.height / this.#boxes[index].height));
    const byRows = (count) =>
      Array.from({ length: Math.abs(count) }).reduce((at) => neighbour(this.#boxes, at, Math.sign(count)), index);
    const rows = { ArrowUp: -1, ArrowDown: 1, PageUp: -rowsInView, PageDown: rowsInView }[key];
    const target = rows ? byRows(rows) : { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: Infinity }[key];
    this.review.select(findings[clamp(target, 0, findings.length - 1)]);
  }

  scrollToCurrentRow() {
    this.#scrollTo(this.#scrollRange(this.#boxes[this.review.index]).highest);
  }

  #resized() {
    const formerWidth = this.#view.width;
    Object.assign(this.#view, { width: this.element.clientWidth, height: this.element.clientHeight });
    if (formerWidth === this.#view.width) return this.#draw();
    this.#layOut();
    this.#reveal();
  }

  #layOut() {
    if (!this.#view.width) return;
    const leastSidePx = parseFloat(getComputedStyle(this.element).getPropertyValue("--least-side"));
    const { boxes, headings, heightPx } = layOut(this.review, this.#view.width, leastSidePx);
    this.#boxes = boxes;
    this.#tiles.clear();
    fill(this.#content, headings.map(heading));
    this.#content.style.height = `${heightPx}px`;
    this.#scrolled();
  }

  #reveal() {
    const box = this.#boxes[this.review.index];
    if (!box) return;
    const { lowest, highest } = this.#scrollRange(box);
    this.#scrollTo(clamp(this.#view.top, lowest, highest));
  }

  /** The scroll positions that show a box. In a short window, a large picture comes before its heading. */
  #scrollRange({ top, height, headroom }) {
    const lowest = Math.min(top + height + 8 - this.#view.height, top);
    return { lowest, highest: Math.max(top - headroom, lowest) };
  }

  #scrollTo(top) {
    if (top !== this.#view.top) this.element.scrollTop = top;
    this.#scrolled();
  }

  #scrolled() {
    const top = this.element.scrollTop;
    if (top !== this.#view.top) this.#noteStep(top);
    this.#view.top = top;
    this.#draw();
  }

  #noteStep(top) {
    const at = performance.now();
    const steps = [...this.#recentSteps.filter((step) => at - step.at < RUSH.withinMs), { at, top }];
    this.#recentSteps = steps;
    clearTimeout(this.#rushTimer);
    const isRush = steps.length >= RUSH.steps && Math.abs(top - steps[0].top) > RUSH.distancePx;
    this.#rushTimer =
      isRush &&
      setTimeout(() => {
        this.#rushTimer = false;
        this.#draw();
      }, RUSH.overAfterMs);
  }

  #draw() {
    if (!this.#view.width || this.signal.aborted) return;
    const { review } = this;
    const wanted = new Map();
    this.#boxes.forEach((box, index) => {
      const isCurrent = box.finding === review.current;
      if (!isCurrent && !this.#overlaps(box, AHEAD_PX)) return;
      const tile = this.#tiles.get(box.finding.id) ?? this.#newTile(box, index);
      tile.show({
        verdict: review.verdictOf(box.finding),
        isCurrent,
        url: cropUrl(box.finding, isCurrent ? review.plane : undefined),
      });
      wanted.set(box.finding.id, tile);
      if (isCurrent) this.element.setAttribute("aria-activedescendant", tile.element.id);
    });
    for (const [id, tile] of this.#tiles) if (!wanted.has(id)) tile.element.remove();
    this.#tiles = wanted;
    this.#loadPictures();
  }

  #newTile(box, index) {
    const tile = new Tile(box, index, this.#boxes.length, () => {
      this.#loading.delete(tile);
      if (!this.signal.aborted) this.#loadPictures();
    });
    this.#content.append(tile.element);
    return tile;
  }

  #loadPictures() {
    const tiles = [...this.#tiles.values()];
    const inView = tiles.filter((tile) => this.#overlaps(tile.box, 0));
    const isBusy = inView.some((tile) => tile.picture === "waiting" || tile.picture === "loading");
    for (const tile of this.#rushTimer ? [] : isBusy ? inView : tiles) {
      if (tile.picture !== "waiting" || (this.#loading.size >= MAX_LOADING && !this.#loading.has(tile))) continue;
      this.#loading.add(tile);
      tile.load();
    }
    this.element.ariaBusy = isBusy;
    if (!isBusy) this.#onFilled();
    this.#watchPlace();
  }

  #watchPlace() {
    const { current, hasChosen } = this.review;
    const isUnviewed = hasChosen && isPlace(current) && !this.review.verdictOf(current);
    const place = isUnviewed && this.isSeen(current) ? current : null;
    if (place === this.#dwell.place) return;
    clearTimeout(this.#dwell.timer);
    const viewed = () => {
      this.#dwell = {};
      this.onViewed(place);
    };
    this.#dwell = { place, timer: place && setTimeout(viewed, VIEWED_AFTER_MS) };
  }

  #overlaps({ top, height }, marginPx) {
    return top + height > this.#view.top - marginPx && top < this.#view.top + this.#view.height + marginPx;
  }
}

function heading({ name, title, note, top }) {
  const element = h("div.gallery-heading", { "data-section": name }, h("b", title), h("span", note));
  element.style.top = `${top}px`;
  return element;
}
