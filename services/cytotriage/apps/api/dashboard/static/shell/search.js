// One search field for every page. Its text stays in memory, and never reaches a URL.

import { CaseService } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { onBarcode, SCANNER_GAP_MS } from "../lib/keys.js";
import { casePath, currentPath, go, routerEvents } from "../lib/router.js";
import { textInput, toast, toastError } from "../lib/widgets.js";

// Longer than any pause within a barcode, and shorter than a hand takes from the keyboard to a scanner.
const PAUSE_MS = 500;
const SHORTEST_BARCODE = 4;

const input = textInput({
  type: "search",
  "aria-label": "Accession, barcode or patient",
  placeholder: "Barcode, name or record number",
});
let focusedBefore;
/** The characters that have come since the last pause: where they begin in the field, and when they came. */
let burst = { start: 0, firstAt: 0, lastAt: 0 };

export const searchText = () => input.value.trim();
export const onSearchInput = (listener, signal) => input.addEventListener("input", listener, { signal });
export const clearSearch = () => setSearch("");

export function setSearch(text) {
  input.value = text;
}

export function focusSearch() {
  focusedBefore = document.activeElement;
  input.focus();
  input.select();
}

export function searchForm() {
  // The focus moves before the character is typed, so the field gets a barcode whole.
  onBarcode((start) => {
    focusSearch();
    input.value = start;
    burst = { start: 0, firstAt: performance.now(), lastAt: performance.now() };
  });
  input.addEventListener("keydown", ({ key, timeStamp }) => {
    if (key === "Escape") leave();
    else if (key === "Enter") keepBarcodeAlone(timeStamp);
    else if (key?.length === 1 && timeStamp - burst.lastAt < PAUSE_MS) burst.lastAt = timeStamp;
    else if (key?.length === 1) burst = { start: input.selectionStart, firstAt: timeStamp, lastAt: timeStamp };
  });
  // On other pages the field gives up the focus, so that shortcuts work.
  routerEvents.addEventListener("page", () => {
    if (currentPath().startsWith("/worklist")) return;
    clearSearch();
    input.blur();
  });
  const onsubmit = (event) => {
    event.preventDefault();
    // Selected, so that the next barcode replaces this one.
    input.select();
    if (searchText()) find(searchText()).catch(toastError);
  };
  return h("form.search", { role: "search", onsubmit }, input, h("kbd", { "aria-hidden": "true" }, "/"));
}

/** A barcode replaces whatever was in the field before it. It comes, with its Enter, faster than a hand types. */
function keepBarcodeAlone(endedAt) {
  const text = input.value.slice(burst.start, input.selectionEnd);
  if (text.length < SHORTEST_BARCODE || endedAt - burst.firstAt > text.length * SCANNER_GAP_MS) return;
  input.value = text;
  input.dispatchEvent(new Event("input"));
}

function leave() {
  clearSearch();
  input.dispatchEvent(new Event("input"));
  input.blur();
  focusedBefore?.focus();
}

async function find(search) {
  const { cases, search_as_accession } = await CaseService.ListCases({ search, page_size: 1 });
  const [first] = cases;
  if (searchText() !== search) return; // another page was opened meanwhile, or another barcode scanned
  if (!first || !namesCase(search_as_accession, first.accession)) return go("/worklist");
  leave();
  if (`${currentPath()}/`.startsWith(`${casePath(first.id)}/`)) toast("The barcode matches this case.");
  else await go(casePath(first.id));
}

/** Whether `text` names the accession. A barcode may have a suffix, but "C-12" must never open "C-1". */
export function namesCase(text, accession) {
  return text.startsWith(accession) && !/^[\p{L}\p{N}]/u.test(text.slice(accession.length));
}
