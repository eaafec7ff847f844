import { fill, h } from "./dom.js";
import { CALLS, STATUSES, wordsOf } from "./words.js";

const TOAST_MS = 6000;
let toastTimer;

export function toast(...content) {
  fill(document.getElementById("toast"), h("p", content));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(clearToast, TOAST_MS);
}

export const clearToast = () => fill(document.getElementById("toast"));
export const toastError = (error) => toast(error.message);

/** Makes a button. `key` is the shortcut shown on it, and `kind` is "primary" or "quiet". */
export function button(label, onclick, { key, kind, ...attributes } = {}) {
  const hint = key && h("kbd", { "aria-hidden": "true" }, key);
  return h(`button${kind ? `.${kind}` : ""}`, { type: "button", onclick, ...attributes }, label, hint);
}

/** `tone` is "danger", "warning" or "info". */
export const banner = (tone, ...content) => h(`div.banner.${tone}`, content);
export const callBadge = (call) => h("span.badge", { "data-call": call }, CALLS[call] ?? wordsOf(call));
export const statusBadge = (status) => h("span.status", { "data-status": status }, STATUSES[status] ?? wordsOf(status));
export const urgentBadge = () => h("span.badge.urgent", "Urgent");
export const none = (text = "–") => h("span.muted", text);
export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));
export const textInput = (attributes) =>
  h("input", { type: "text", autocomplete: "off", spellcheck: "false", ...attributes });
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

export function table(headings, rows, emptyText) {
  if (!rows.length) return h("p.empty", emptyText);
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headings.filter(Boolean).map((text) => h("th", { scope: "col" }, text)),
      ),
    ),
    h("tbody", rows),
  );
}

export function errorPage(message, retry = () => location.reload()) {
  return h("div.error-page", h("h1", "This page cannot be shown"), h("p", message), button("Try again", retry));
}

/** Previous and Next buttons. `memory` keeps earlier pages' tokens, since a listing gives only the next one. */
export class Pager {
  constructor(onTurn, memory = {}) {
    [this.onTurn, this.memory] = [onTurn, memory];
    memory.tokens ??= [];
  }

  get token() {
    return this.memory.tokens.at(-1) ?? "";
  }

  reset() {
    this.memory.tokens = [];
  }

  controls(nextToken) {
    if (!nextToken && !this.token) return null;
    const turn = (label, tokens, isPossible) =>
      button(
        label,
        () => {
          this.memory.tokens = tokens;
          this.onTurn();
        },
        { disabled: !isPossible, "data-key": label },
      );
    return h(
      "nav.pager",
      { "aria-label": "Pages" },
      h("span.muted", `Page ${this.memory.tokens.length + 1}`),
      turn("Previous", this.memory.tokens.slice(0, -1), this.token),
      turn("Next", [...this.memory.tokens, nextToken], nextToken),
    );
  }
}
