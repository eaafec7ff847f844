import { CaseService } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h, refill } from "../lib/dom.js";
import { barcodeDetector, holdKeys, isTyping, keyOf } from "../lib/keys.js";
import { go, refresh, reportPath } from "../lib/router.js";
import { constants, session } from "../lib/session.js";
import { runCard, stainExamples } from "../lib/staining.js";
import { flush, unsent } from "../lib/verdict-queue.js";
import { banner, button, field, toast, toastError } from "../lib/widgets.js";
import { ACTIONS, CALLS, counted } from "../lib/words.js";
import { openNextCase, otherClaimant } from "./claim.js";
import { REPEAT, draftFindings, draftResult, earlierSignatures } from "./draft.js";
import { reportCount, reportDifference } from "./header.js";
import { methylationNote, unattachedPositives } from "./methylation.js";
import { scanWarnings } from "./scans.js";

export const STEP_VERBS = { sign: "Sign", amend: "Amend", reread: "Sign second reading", countersign: "Countersign" };
const OUTCOMES = {
  signed: "The report is released.",
  upheld: "The report stands as it is.",
  to_reread: "It is held for a second reading.",
  to_countersign: "It waits for a pathologist.",
};

/** Opens the signing dialog, unless the case (`seen`) or its gallery (`review`) has changed since it was shown. */
export function openSigning(seen, review, signal) {
  const typedAhead = holdKeys(open().catch(toastError));

  async function open() {
    await flush();
    const count = unsent().length;
    if (count) return toast(`You cannot sign until ${counted(count, "verdict")} can be sent. Nothing is lost.`);
    const [now, wasStale] = await Promise.all([CaseService.GetCase({ case_id: seen.case.id }), review?.catchUp()]);
    if (signal.aborted || document.querySelector("dialog[open]")) return;
    if (now.version !== seen.version) {
      const signer = now.signatures[seen.signatures.length]?.signer;
      return explainConflict(`${signer ? `${signer} has signed this case` : "This case has changed"} since you opened it.`);
    }
    if (wasStale) return explainConflict("Your verdicts are not those that this page showed. You changed them elsewhere.");
    signingDialog(now, typedAhead, signal);
  }
}

function explainConflict(message) {
  openDialog({
    title: "Not signed",
    body: [banner("warning", message), h("p", "Your verdicts are kept.")],
    submit: { label: "Show the case as it is now", run: refresh },
  })
    .element.querySelector(".primary")
    .focus();
}

function signingDialog(detail, typedAhead, signal) {
  const { case: summary, scans, step, options } = detail;
  const standing = summary.signed_call?.replace("_", " ") ?? "signed";
  const claimant = otherClaimant(summary);
  const radios = new Map(options.map((option) => [option.call, callRadio(option, claimant)]));
  const actions = [["", "Not requested"], ...Object.entries(ACTIONS)].map(([value, text]) => h("option", { value }, text));
  const action = h("select", { onchange: update }, actions);
  const maxlength = constants.max_comment_length;
  const [comment, reason] = [0, 1].map(() => h("textarea", { rows: 2, maxlength, oninput: update }));
  const [commentHint, reasonHint, findings] = [h("span"), h("span"), h("div")];
  const result = h("div.draft", { role: "status" });
  const request = options.map((option) => option.draft.action).find(Boolean);
  action.value = request ?? "";
  const chosen = () => options.find((option) => radios.get(option.call).checked);
  const chosenAction = () => (action.disabled ? "" : action.value);
  const radioOf = (key) => [...radios].find(([call]) => call[0] === key)?.[1];

  function update() {
    const option = chosen();
    const { call, needs_comment, upholds_report } = option ?? {};
    action.disabled = call === "negative" || summary.methylation_only;
    const mayUphold = upholds_report && chosenAction() === (summary.action ?? "");
    reason.required = step === "amend" && !mayUphold;
    fill(reasonHint, mayUphold && "Leave it empty if you agree. Your reading is then recorded, with no new report.");
    comment.required = Boolean(needs_comment);
    fill(
      commentHint,
      needs_comment ? h("b.needed", `Required. ${needs_comment}`) : "Optional. It is printed on any report.",
    );
    const isUpheld = mayUphold && !reason.value.trim();
    refill(result, option && draftResult(detail, option, { action: chosenAction(), request, isUpheld }));
    refill(findings, option && draftFindings(option));
  }

  async function sign(goesOn) {
    if (!chosen()) throw new Error("Choose a call first.");
    const blank = [reason, comment].find((text) => text.required && !text.value.trim());
    blank?.focus();
    if (blank) throw new Error(blank === reason ? "Give the reason for the amendment." : "This call needs a comment.");
    const { call, draft } = chosen();
    let reply;
    try {
      reply = await CaseService.SignCase({
        case_id: summary.id,
        version: detail.version,
        draft_digest: draft.digest,
        call,
        action: chosenAction(),
        comment: comment.value,
        amendment_reason: reason.value,
      });
    } catch (error) {
      if (error.code !== "aborted") throw error;
      dialog.element.close();
      return explainConflict(error.message);
    }
    const report = reply.report_id && reportPath(summary.id, reportCount(detail) + 1);
    if (!signal.aborted) await moveOn(goesOn, report);
    const outcome = OUTCOMES[reply.status === "signed" && !report ? "upheld" : reply.status];
    toast(
      h("bdi", summary.accession),
      ` is signed ${call}. ${outcome} `,
      goesOn && report && h("a", { href: `#${report}` }, "Report"),
    );
  }

  update();
  const dialog = openDialog({
    title: [`${STEP_VERBS[step]} `, h("bdi", summary.accession)],
    kind: "signing",
    closeLabel: "Cancel",
    body: [
      claimant && banner("warning", `${claimant} is reading this case, so you cannot sign it now.`),
      reportDifference(detail),
      earlierSignatures(detail),
      scanWarnings(scans),
      unattachedPositives(detail),
      scans.map((scan, index) => stainExamples(scan, scans.length > 1 && `scan ${index + 1}`)),
      [...new Map(scans.map(({ run }) => [run?.id, run])).values()].map(runCard),
      methylationNote(detail),
      scans.length > 1 && h("p", `This case has ${scans.length} scans. Your call covers each of them.`),
      step === "amend" &&
        h("p", `The report that stands is ${standing}. An amendment supersedes it, and does not repeat its comments.`),
      h(
        "fieldset.calls",
        { onchange: update },
        h("legend.unseen", "Your call"),
        options.map((option) => callChoice(option, radios.get(option.call))),
      ),
      step === "amend" && field("Reason for the amendment", reason, reasonHint),
      h("div.pair", field("Comment", comment, commentHint), field(REPEAT, action)),
      findings,
    ],
    buttons: [
      result,
      h("p.signer", "You sign as ", h("b", session.user.name)),
      button("Sign", () => dialog.attempt(() => sign(false))),
      button("Sign and next", () => dialog.attempt(() => sign(true)), { key: "Ctrl+Enter", kind: "primary" }),
    ],
  });
  const choose = (radio) => {
    radio?.focus();
    radio?.click();
  };
  // A call's letter counts even if it came before the dialog. Ctrl+Enter does not: the draft must be shown first.
  choose(typedAhead.map(radioOf).findLast(Boolean));
  // A barcode's first letter may have changed the call, and its Enter may press a button.
  const clearCall = () => {
    for (const radio of radios.values()) radio.checked = false;
    update();
  };
  const isBarcode = barcodeDetector();
  // Enter alone never signs: a barcode scanner sends it.
  dialog.element.addEventListener("keydown", (event) => {
    const key = keyOf(event);
    const radio = !isTyping(event) && radioOf(key);
    if (key === "Ctrl+Enter" && !event.repeat) dialog.attempt(() => sign(true));
    else if (isBarcode(event)) clearCall();
    else if (radio) choose(radio);
    else return;
    event.preventDefault();
  });
}

async function moveOn(goesOn, report) {
  if (!goesOn) await (report ? go(report) : refresh());
  else if (!(await openNextCase())) await go("/worklist");
}

function callRadio({ call, obstacles }, claimant) {
  return h("input", { type: "radio", name: "call", value: call, disabled: obstacles.length > 0 || Boolean(claimant) });
}

function callChoice({ call, obstacles }, radio) {
  const reasons = obstacles.map((text) => h("small", text));
  return h(
    "label",
    { "data-call": call },
    radio,
    h("span", h("b", CALLS[call]), reasons),
    h("kbd", { "aria-hidden": "true" }, call[0]),
  );
}
