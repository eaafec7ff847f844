import { h } from "./dom.js";
import { none } from "./widgets.js";

export const patientName = ({ family_name, given_name }) => [family_name, given_name].filter(Boolean).join(", ");

export const recordNumbers = ({ record_numbers }) =>
  record_numbers.map(({ number, authority }) => (authority ? `${number} (${authority})` : number)).join(", ");

/** The name, and after it what tells two women of one name apart. */
export function patientInWords(patient) {
  const others = [recordNumbers(patient), patient.birth_date && `born ${patient.birth_date}`].filter(Boolean);
  return [h("bdi", patientName(patient)), " ", none(h("bdi", others.join(" · ")))];
}
