// The dialog in which a reader gives their call on a set's slide.

import { ReadingSetService } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { isPlace } from "../lib/findings.js";
import { holdKeys, isTyping, keyOf } from "../lib/keys.js";
import { go } from "../lib/router.js";
import { constants } from "../lib/session.js";
import { flush, unsent } from "../lib/verdict-queue.js";
import { banner, button, field, toast, toastError } from "../lib/widgets.js";
import { CALLS, counted } from "../lib/words.js";
import { readingPath, setPath } from "./words.js";

export function openCall(reading, review, timer, signal) {
  const typedAhead = holdKeys(open().catch(toastError));

  async function open() {
    await flush();
    const count = unsent(review.analysis).length;
    if (count) return toast(`You cannot give a call until ${counted(count, "verdict")} can be sent. Nothing is lost.`);
    await review.catchUp();
    if (!signal.aborted && !document.querySelector("dialog[open]")) callDialog(reading, review, timer, typedAhead);
  }
}

function callDialog({ set_id }, review, timer, typedAhead) {
  const confirmed = review.count("confirmed");
  const unviewed = review.findings.filter((each) => isPlace(each) && !review.verdictOf(each)).length;
  const blockers = {
    positive: !confirmed && "Confirm or add a dual-stained cell first.",
    negative: confirmed > 0 && `You have confirmed ${counted(confirmed, "cell")}.`,
  };
  const radios = Object.keys(CALLS).map((value) => h("input", { type: "radio", name: "call", value, disabled: Boolean(blockers[value]) }));
  const comment = h("textarea", { rows: 2, maxlength: constants.max_comment_length });
  const choice = (radio) =>
    h(
      "label",
      { "data-call": radio.value },
      radio,
      h("span", h("b", CALLS[radio.value]), blockers[radio.value] && h("small", blockers[radio.value])),
      h("kbd", { "aria-hidden": "true" }, radio.value[0]),
    );

  async function finish() {
    const call = radios.find((radio) => radio.checked)?.value;
    if (!call) throw new Error("Choose a call first.");
    const request = { reading_id: review.analysis.readingId, call, comment: comment.value, reading_s: timer.seconds() };
    const { next_reading_id } = await ReadingSetService.FinishReading(request);
    timer.forget();
    await go(next_reading_id ? readingPath(next_reading_id) : setPath(set_id));
    if (!next_reading_id) toast("You have read every slide of the set.");
  }

  const dialog = openDialog({
    title: "Your call",
    closeLabel: "Cancel",
    body: [
      unviewed > 0 && banner("warning", `You have not viewed ${counted(unviewed, "place")} that the machine could not read.`),
      h("fieldset.calls", h("legend.unseen", "Your call"), radios.map(choice)),
      field("Comment", comment, "Optional. Your call is final, and changes no case."),
    ],
    buttons: button("Call and next", () => dialog.attempt(finish), { key: "Ctrl+Enter", kind: "primary" }),
  });
  const radioOf = (key) => radios.find((radio) => radio.value[0] === key);
  const choose = (radio) => {
    radio?.focus();
    radio?.click();
  };
  choose(typedAhead.map(radioOf).findLast(Boolean));
  dialog.element.addEventListener("keydown", (event) => {
    const key = keyOf(event);
    if (key === "Ctrl+Enter" && !event.repeat) dialog.attempt(finish);
    else if (!isTyping(event) && radioOf(key)) choose(radioOf(key));
    else return;
    event.preventDefault();
  });
}
