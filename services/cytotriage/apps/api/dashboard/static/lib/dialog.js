import { fill, h } from "./dom.js";
import { banner, button, field, textInput, toast } from "./widgets.js";
import { sentence } from "./words.js";

/**
 * Opens a modal dialog. `submit` has a `label` and a `run`, and `buttons` join it in the footer.
 * Returns the element, and `attempt(task)`, which closes it if the task succeeds and shows the error if not.
 */
export function openDialog({ title, body, submit, buttons, kind, closeLabel = submit ? "Cancel" : "Close" }) {
  const problem = h("div", { role: "alert" });
  let isBusy = false;

  async function attempt(task) {
    if (isBusy) return;
    element.ariaBusy = isBusy = true;
    fill(problem);
    try {
      await task();
      element.close();
      element.remove(); // at once, so that the keys go to the page
    } catch (error) {
      if (element.open) fill(problem, banner("danger", sentence(error.message)));
      else toast("Not done. ", sentence(error.message));
      problem.scrollIntoView({ block: "center" }); // or a long dialog would fail out of sight
    } finally {
      element.ariaBusy = isBusy = false;
    }
  }

  const footer = h(
    "footer",
    button(closeLabel, () => isBusy || element.close(), { key: "Esc" }),
    buttons,
    submit && h("button.primary", submit.label),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    if (submit) attempt(submit.run);
  };
  // A busy dialog cannot be closed: an error would go unseen, and a success would act on another case's page.
  const onkeydown = (event) => isBusy && event.key === "Escape" && event.preventDefault();
  const element = h(
    `dialog${kind ? `.${kind}` : ""}`,
    { "aria-labelledby": "dialog-title", onkeydown, onclose: () => element.remove() },
    h("form", { onsubmit }, h("h2", { id: "dialog-title" }, title), h("div.dialog-body", body, problem), footer),
  );
  document.body.append(element);
  element.showModal();
  return { element, attempt };
}

/** Asks why something is done, and then calls `run(reason)`. */
export function askReason({ title, text, label, run, hint = "It goes in the audit trail.", placeholder }) {
  const reason = textInput({ required: true, autofocus: true, placeholder });
  openDialog({ title, body: [text, field("Reason", reason, hint)], submit: { label, run: () => run(reason.value) } });
}
