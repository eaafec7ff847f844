// A case's methylation results: beside its slide, or in place of one.

import { CaseService } from "../lib/api.js";
import { askReason, openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { methylationBadge, platePath, resultCard, scoreText, standingOf } from "../lib/methylation.js";
import { go, refresh, whileHere } from "../lib/router.js";
import { isBlinded, session } from "../lib/session.js";
import { banner, button, none, toastError } from "../lib/widgets.js";
import { counted } from "../lib/words.js";
import { openWithdrawal } from "../plates/withdraw.js";

export function methylationFact({ case: summary, methylation }) {
  const standing = standingOf(methylation);
  if (!standing.length) return (methylation.length > 0 || summary.methylation_only) && ["Methylation", none("None")];
  if (isBlinded()) return ["Methylation", none("Hidden: blinded")];
  const [{ score, model }] = standing;
  const detail = standing.length > 1 ? counted(standing.length, "result") : score.call && scoreText(score.score, model);
  return ["Methylation", [methylationBadge(summary.methylation_call, summary.methylation_simulated), " ", detail]];
}

export function unattachedPositives({ positive_plates }) {
  return positive_plates.map((id) =>
    banner(
      "danger",
      h("b", `Plate ${id} holds a POSITIVE methylation result for this case, which is not attached.`),
      h("a", { href: `#${platePath(id)}` }, "See the plate"),
    ),
  );
}

/** Returns the signing dialog's note on the methylation result. */
export function methylationNote(detail) {
  const fact = methylationFact(detail);
  const what = detail.case.methylation_only
    ? "There is no slide, so your call is on the methylation result."
    : "It is reported beside your call on the slide, and has no part in it.";
  return fact && banner("info", h("span", "Methylation: ", fact[1]), h("span", what));
}

export function openMethylation({ methylation }) {
  const dialog = openDialog({
    title: "Methylation",
    kind: "wide",
    body: cards(methylation, () => dialog.element.close()),
  });
}

export function withoutSlide({ case: summary, methylation, signatures }) {
  const expectSlide = () =>
    signatures.length
      ? openReopening(summary)
      : whileHere(CaseService.SetSlideExpected({ case_id: summary.id, expected: true })).then(refresh, toastError);
  const isBare = summary.status.startsWith("awaiting") && !methylation.length && !signatures.length;
  return h(
    "div.without-slide",
    h(
      "div.title-row",
      summary.methylation_only
        ? [h("h2", "No slide: ", summary.no_slide_reason), button("A slide will come", expectSlide)]
        : [h("h2", "This case has no scan yet."), button("No slide will come", () => openNoSlide(summary))],
      isBare && button("Remove the case", () => openRemoval(summary)),
    ),
    methylation.length ? cards(methylation) : summary.methylation_only && h("p", "It has no methylation result yet."),
    methylation.length > 0 && h("p.notice", session.notice),
  );
}

function cards(results, beforeWithdrawing) {
  const withdraw = ({ id }) => {
    beforeWithdrawing?.();
    openWithdrawal([id]);
  };
  const actions = (result) =>
    h(
      "div.buttons",
      h("a.button", { href: `#${platePath(result.plate_id)}` }, "See the plate"),
      !result.withdrawal && button("Withdraw", () => withdraw(result)),
    );
  return results.map((result) => resultCard(result, !isBlinded() && actions(result)));
}

function openNoSlide({ id }) {
  askReason({
    title: "No slide will come",
    text: h("p", "The case can then be signed on its methylation result alone. A scan that comes later opens it again."),
    hint: "It is printed on the report.",
    placeholder: "Such as: Self-collected",
    label: "Expect no slide",
    run: (reason) => CaseService.SetSlideExpected({ case_id: id, expected: false, reason }).then(refresh),
  });
}

function openReopening({ id }) {
  askReason({
    title: "A slide will come",
    text: h("p", "This case has been signed. It will await its scan, and any report stands until that is read and signed."),
    label: "Expect a slide",
    run: (reason) => CaseService.SetSlideExpected({ case_id: id, expected: true, reason }).then(refresh),
  });
}

function openRemoval({ id, accession }) {
  askReason({
    title: ["Remove ", h("bdi", accession)],
    text: h("p", "For a case that was imported in error. Nobody will then be told that its sample is missing."),
    label: "Remove",
    run: (reason) => CaseService.RemoveCases({ case_ids: [id], reason }).then(() => go("/worklist")),
  });
}
