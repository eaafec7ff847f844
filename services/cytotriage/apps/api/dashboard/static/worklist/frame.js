// What the lists of cases and of scans share: the side bar, the actions, dropping files, and keeping up to date.

import { fill, h, repeat, requestTracker } from "../lib/dom.js";
import { acceptDrops, chooseFiles, oneAtATime } from "../lib/files.js";
import { bindKeys } from "../lib/keys.js";
import { currentPath } from "../lib/router.js";
import { mayReview, session } from "../lib/session.js";
import { banner, button } from "../lib/widgets.js";
import { number, STATUSES } from "../lib/words.js";
import { openNextCase } from "../case/claim.js";
import { undeliveredWarning } from "../laboratory/words.js";
import { clearSearch } from "../shell/search.js";
import { isSpreadsheet, openImport, SPREADSHEET_SUFFIXES } from "./import.js";
import { openUpload, uploadList } from "./upload.js";

const REFRESH_MS = 2500;
const OPEN_STATUSES = ["to_read", "to_reread", "to_countersign", "analysing"];

export const FILTERS = {
  open: { title: "Open cases", request: { statuses: OPEN_STATUSES } },
  mine: { title: "For me", request: { for_me: true }, needsReviewer: true },
  ...Object.fromEntries(
    Object.entries(STATUSES).map(([status, title]) => [status, { title, request: { statuses: [status] } }]),
  ),
  all: { title: "All cases", request: {} },
};
export const QUEUES = { in_progress: "In progress", problems: "Failed", unmatched: "Unmatched", dismissed: "Dismissed" };

/**
 * `load()` returns an object with `counts`, and `draw(it)` returns the list, which is redrawn only when it has changed.
 * Returns a function that loads it again at once.
 */
export function showFrame({ root, signal, heading, tools, load, draw }) {
  const [sideBar, problem, list] = [h("nav.side-bar", { "aria-label": "Lists" }), h("div"), h("div.list")];
  const beginRequest = requestTracker();
  let drawn;

  async function update() {
    const isLatest = beginRequest();
    try {
      const loaded = await load();
      if (!isLatest()) return;
      fill(problem, undeliveredWarning(loaded.counts.undelivered), scannerWarning(loaded.counts.stuck_scanners));
      const state = JSON.stringify([loaded, new Date().getMinutes()]);
      if (state === drawn) return;
      drawn = state;
      fill(sideBar, sideLinks(loaded.counts));
      fill(list, draw(loaded));
    } catch (error) {
      if (!session.hasEnded) fill(problem, banner("warning", `${error.message} This list may be out of date.`));
    }
  }

  const takeSheet = oneAtATime("spreadsheet", (file) => openImport(file, update));
  const take = (files) => (files.some(isSpreadsheet) ? takeSheet(files) : openUpload(files));
  const addSlides = () => chooseFiles({ multiple: true }, take);
  const importCases = () => chooseFiles({ accept: SPREADSHEET_SUFFIXES.join() }, takeSheet);
  const actions = [
    button("Import cases", importCases, { key: "i" }),
    button("Add slides", addSlides, { key: "a" }),
    mayReview() && button("Read next case", openNextCase, { key: "n", kind: "primary" }),
  ];
  root.classList.add("worklist");
  fill(root, sideBar, h("div.sheet", h("div.title-row", heading, tools, actions), problem, uploadList(signal), list));
  acceptDrops(root, take, signal);
  bindKeys(
    "Worklist",
    [
      {
        keys: ["ArrowUp", "ArrowDown"],
        does: "Choose a case; Enter opens it",
        repeats: true,
        run: (key) => step(list, key),
      },
      mayReview() && { keys: ["n"], does: "Claim and open the next case", run: openNextCase },
      { keys: ["a"], does: "Add slides", run: addSlides },
      { keys: ["i"], does: "Import cases from a spreadsheet", run: importCases },
    ],
    signal,
  );
  // The search field is outside the page, and would keep the arrows.
  const intoList = (event) => event.key === "ArrowDown" && event.target.type === "search" && step(list, event.key);
  addEventListener("keydown", intoList, { signal });
  repeat(update, REFRESH_MS, signal);
  return update;
}

const scannerWarning = (count) =>
  count > 0 &&
  banner(
    "warning",
    h("span", h("b", "Slides are stuck at a scanner."), " To see why, have someone run cytotriage doctor."),
  );

function sideLinks(counts) {
  const link = (path, title, count, isAlarming) =>
    h(
      "a",
      { href: `#${path}`, "data-key": path, "aria-current": path === currentPath() && "page", onclick: clearSearch },
      title,
      count > 0 && h(isAlarming ? "span.count.alarming" : "span.count", number(count)),
    );
  const countOf = ({ statuses = [] }) => statuses.reduce((sum, status) => sum + (counts[status] ?? 0), 0);
  return [
    h("h2", "Cases"),
    Object.entries(FILTERS)
      .filter(([, filter]) => mayReview() || !filter.needsReviewer)
      .map(([name, { title, request }]) =>
        link(name === "open" ? "/worklist" : `/worklist/${name}`, title, countOf(request)),
      ),
    h("h2", "Scans"),
    Object.entries(QUEUES).map(([queue, title]) =>
      link(`/scans/${queue}`, title, counts[queue], queue !== "in_progress"),
    ),
    h("p.muted", "Drop a slide or a spreadsheet anywhere on this page."),
  ];
}

function step(list, key) {
  const links = [...list.querySelectorAll(".row-link")];
  links[Math.max(0, links.indexOf(document.activeElement) + (key === "ArrowDown" ? 1 : -1))]?.focus();
}
