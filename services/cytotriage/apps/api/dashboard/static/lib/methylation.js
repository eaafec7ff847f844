// A methylation result, as the case, the plate and the report show it.

import { h } from "./dom.js";
import { constants } from "./session.js";
import { banner, callBadge, facts, none } from "./widgets.js";
import { dateTime } from "./words.js";

const SCALES = { delta_ct: "ΔCt", delta_delta_ct: "ΔΔCt", pmr: "PMR" };
const USUAL_DIGITS = 3;

export const platePath = (plateId) => `/plates/${plateId}`;
export const standingOf = (results) => results.filter((result) => !result.withdrawal);
const modelName = ({ name, digest }) => `${name} (${digest.slice(0, 12)})`;
export const simulationBanner = ({ notice }) => notice && banner("warning", h("b", notice));

export function methylationBadge(call, simulated) {
  return h("span.badges", callBadge(call ?? "no_call"), simulated && h("span.badge.simulated", "Simulated"));
}

/** Formats a score, with enough digits that rounding does not move it across the cut-off. */
export function scoreText(score, { cutoff }) {
  let digits = USUAL_DIGITS;
  while (Number(score.toFixed(digits)) >= cutoff !== score >= cutoff && digits < 17) digits += 1;
  return score.toFixed(digits);
}

export function remarks({ reasons, flags }) {
  return [...reasons, ...flags].map(({ message }) => h("p.remark", message));
}

/** Shows one result, with `extra` at its end. */
export function resultCard(result, extra) {
  const { model, score, values, withdrawal } = result;
  const value = ([marker, each]) => [
    `${marker} ${SCALES[model.scale]}`,
    model.scale !== "pmr" && each === constants.not_amplified_delta_ct ? "Not amplified" : each.toFixed(2),
  ];
  return h(
    withdrawal ? "div.methylation.withdrawn" : "div.methylation",
    withdrawal &&
      h(
        "p",
        h("b", "Withdrawn"),
        ` by ${withdrawal.withdrawn_by}, ${dateTime(withdrawal.withdrawn_at)}. ${withdrawal.reason}`,
      ),
    simulationBanner(model),
    facts([
      [`For ${model.outcome}`, score ? methylationBadge(score.call) : none("Hidden: blinded")],
      score?.score !== undefined && ["Score", scoreText(score.score, model)],
      model.cutoff !== undefined && ["Positive from", String(Number(model.cutoff.toPrecision(6)))],
      ...Object.entries(values).sort().map(value),
    ]),
    score && remarks(score),
    result.reason && h("p", h("b", "Reason for the repeat: "), result.reason),
    h("p.model", `Plate ${result.plate_id}, attached by ${result.attached_by}, ${dateTime(result.attached_at)}.`),
    modelProvenance(model),
    extra,
  );
}

export function modelProvenance(model) {
  return h(
    "p.model",
    h("b", "Model: "),
    `${modelName(model)}. `,
    h("b", "Trained on: "),
    `${model.trained_on} `,
    h("b", "Validated on: "),
    model.validated_on,
  );
}
