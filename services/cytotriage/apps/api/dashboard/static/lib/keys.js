// Shortcuts are small letters and named keys. Capitals and digits are left to barcode scanners, which type them.

// A shortcut waits this long. Nobody types so fast, so a character that follows within it begins a barcode.
export const SCANNER_GAP_MS = 40;

const NAVIGATION = /^(Arrow\w+|Page\w+|Home|End|Enter|Backspace|Delete| )$/;

const groups = [];
let held;
/** The keys that were pressed since `holdKeys`, while it lasts. */
let typedAhead;
let startBarcode = () => {};

/**
 * Binds keys until `signal` aborts. A binding has `keys`, `run(key)` and `does`, its line in the help.
 * It acts on a held key only if it `repeats`, and only while `when()` holds, if it has that.
 */
export function bindKeys(title, bindings, signal) {
  if (signal?.aborted) return;
  const group = { title, bindings: bindings.filter(Boolean) };
  groups.push(group);
  signal?.addEventListener("abort", () => {
    groups.splice(groups.indexOf(group), 1);
    typedAhead = undefined;
  });
}

/**
 * Holds back shortcuts until `promise` settles or the page is left, since they were meant for what comes next.
 * Returns the list in which they are collected.
 */
export function holdKeys(promise) {
  const keys = [];
  typedAhead = keys;
  const resume = () => {
    if (typedAhead === keys) typedAhead = undefined;
  };
  promise.then(resume, resume);
  return keys;
}

export const boundKeys = () => [...groups];

/** Names a key, such as "c", "C" (with Shift, whatever Caps Lock says), "ArrowUp" or "Ctrl+z". */
export function keyOf(event) {
  let key = event.key ?? "";
  if (/^[a-z]$/i.test(key) && event.getModifierState("CapsLock")) {
    key = event.shiftKey ? key.toUpperCase() : key.toLowerCase();
  }
  // AltGr, which types the brackets on many layouts, is reported as Ctrl and Alt.
  if (event.altKey) return /^[[\]]$/.test(key) ? key : `Alt+${key}`;
  return event.ctrlKey || event.metaKey ? `Ctrl+${key}` : key;
}

// A closed dialog's field can keep the focus for a moment, and would swallow the start of a barcode.
export const isTyping = ({ target }) =>
  target.matches("textarea, select, input:not([type=checkbox], [type=radio])") && !target.closest("dialog:not([open])");
const hasDialog = () => Boolean(document.querySelector("dialog[open]"));
const takesNoText = ({ target }) => target.matches("select, [type=range], [type=date]");

/** A text field takes every key. A list, a slider or a date takes only the keys that work it. */
function isForControl(event) {
  if (!takesNoText(event)) return isTyping(event);
  return NAVIGATION.test(event.key) || (event.target.type === "date" && /^\d$/.test(event.key));
}

const isForPage = (event) => !event.defaultPrevented && !isForControl(event) && !hasDialog();

/** Returns a test of whether a key in a dialog, outside a text field, came too fast to be typed by hand. */
export function barcodeDetector() {
  let lastAt = -Infinity;
  return (event) => {
    if (keyOf(event).length !== 1 || event.repeat || (isTyping(event) && !takesNoText(event))) return false;
    const gapMs = event.timeStamp - lastAt;
    lastAt = event.timeStamp;
    return gapMs < SCANNER_GAP_MS;
  };
}

/** `listener` must focus a field, which then gets the key. It is given what came before that key. */
export function onBarcode(listener) {
  startBarcode = listener;
}

addEventListener("keydown", (event) => {
  const key = keyOf(event);
  if (key === "Shift" || !isForPage(event)) return;
  const isInBurst = held && key.length === 1 && event.timeStamp - held.at < SCANNER_GAP_MS;
  if (isInBurst) return startBarcode(release());
  if (held) run(release());
  if (!isForPage(event) || (key === "Enter" && event.target.matches("a, button"))) return;
  if (key === "Escape" && takesNoText(event)) event.target.blur();
  if (/^[A-Z0-9]$/.test(key)) startBarcode("");
  else if (/^[a-z]$/.test(key) && !event.repeat) {
    event.preventDefault();
    held = { key, at: event.timeStamp, timer: setTimeout(() => run(release()), SCANNER_GAP_MS) };
  } else if (run(key, event.repeat)) event.preventDefault();
});

// The second click of a double click would act on what the first one brought up, which nobody has seen.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button:not(.pager *), .calls")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

function release() {
  const { key, timer } = held;
  clearTimeout(timer);
  held = null;
  return key;
}

/** Runs a key's binding. Returns whether it has one. */
function run(key, isRepeat) {
  const binding = groups
    .flatMap((group) => group.bindings)
    .findLast((each) => each.keys.includes(key) && (each.when?.() ?? true));
  if (typedAhead) typedAhead.push(key);
  else if (binding && !hasDialog() && (binding.repeats || !isRepeat)) binding.run(key);
  return Boolean(binding);
}
