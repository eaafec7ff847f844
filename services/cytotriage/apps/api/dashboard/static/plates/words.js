export const ROLES = {
  positive_control: "Positive control",
  negative_control: "Negative control",
  no_template: "No template",
  standard: "Standard",
  calibrator: "Calibrator",
};
export const CONTROLS = { passed: "Passed", failed: "Failed", no_controls: "Lacking" };
export const MATCHES = {
  new: "Not attached",
  repeat: "Not attached: a repeat",
  withdrawn: "Withdrawn",
  no_case: "No case",
  attached: "Attached",
  not_demo: "Not a demo case",
  no_accession: "Not an accession",
  elsewhere: "These wells count for another case",
};

export const ctText = ({ ct, omitted }) => (omitted ? "omitted" : (ct?.toFixed(2) ?? "no Ct"));
