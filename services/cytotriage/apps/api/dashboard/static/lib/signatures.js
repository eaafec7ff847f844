import { h } from "./dom.js";
import { constants } from "./session.js";
import { callBadge, table } from "./widgets.js";
import { ACTIONS, dateTime } from "./words.js";

export function signatureList(signatures) {
  const row = ({ step, signer, blinded, signed_at, call, action, comment, amendment_reason }) =>
    h(
      "tr",
      h(
        "td",
        `${constants.step_labels[step]} by `,
        h("b", signer),
        blinded && " (blinded)",
        h("p.muted", dateTime(signed_at, { zone: true })),
      ),
      h("td", call && callBadge(call), action && ` ${ACTIONS[action]}`),
      h(
        "td.written",
        amendment_reason && h("p", h("b", "Reason for the amendment: "), amendment_reason),
        h("p", comment),
      ),
    );
  return table(["Signature", "Call", "Comment"], signatures.map(row), "Nobody has signed yet.");
}
