// A case's methylation results: beside its slide, or in place of one.

import { CaseService } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { methylationBadge, platePath, resultCard, scoreText, standingOf } from "../lib/methylation.js";
import { refresh } from "../lib/router.js";
import { isBlinded, session } from "../lib/session.js";
import { banner, button, field, none, textInput, toastError } from "../lib/widgets.js";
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

/** Whether one was attached or withdrawn after the last report. */
export function hasNewMethylation({ methylation, signatures }) {
  const releasedAt = new Date(signatures.findLast((signature) => signature.report_id)?.signed_at);
  return methylation.some((result) => new Date(result.withdrawal?.withdrawn_at ?? result.attached_at) > releasedAt);
}

/** What a signer is told. */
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

export function withoutSlide({ case: summary, methylation }) {
  const expectSlide = () =>
    CaseService.SetSlideExpected({ case_id: summary.id, expected: true }).then(refresh, toastError);
  return h(
    "div.without-slide",
    h(
      "div.title-row",
      summary.methylation_only
        ? [h("h2", "No slide: ", summary.no_slide_reason), button("A slide will come", expectSlide)]
        : [h("h2", "This case has no scan yet."), button("No slide will come", () => openNoSlide(summary))],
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
  const reason = textInput({ required: true, autofocus: true, placeholder: "Such as: Self-collected" });
  openDialog({
    title: "No slide will come",
    body: [
      h("p", "The case can then be signed on its methylation result alone. A scan that comes later opens it again."),
      field("Reason", reason, "It is printed on the report."),
    ],
    submit: {
      label: "Expect no slide",
      run: () => CaseService.SetSlideExpected({ case_id: id, expected: false, reason: reason.value }).then(refresh),
    },
  });
}
