import { CaseService, ScanService } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { slideLabel } from "../lib/label.js";
import { casePath } from "../lib/router.js";
import { button, none, Pager, table, toastError } from "../lib/widgets.js";
import { dateTime, sentence, wordsOf } from "../lib/words.js";
import { openPlace } from "../staining/dialogs.js";
import { QUEUES, showFrame } from "./frame.js";
import { openAssign, openDismiss, openRetry, whyUnmatched } from "./scan-dialogs.js";

const PAGE_SIZE = 20;
// For each action: whether a scan allows it, and the function that opens its dialog.
const ACTIONS = {
  Retry: [(scan) => scan.can_retry, openRetry],
  Assign: [(scan) => scan.has_slide, openAssign],
  Dismiss: [(scan) => scan.unmatched && !(scan.is_control && scan.run), openDismiss],
  Control: [(scan) => scan.has_slide, (scan, onDone) => openPlace(scan, onDone, { asControl: true }).catch(toastError)],
};

export function showScans({ root, params: { queue }, signal, memory }) {
  if (!QUEUES[queue]) throw new Error("There is no such list.");
  const pager = new Pager(() => update(), memory);
  const labels = new Map();
  const labelOf = ({ id, has_slide, images_removed_at }) =>
    has_slide ? (labels.get(id) ?? labels.set(id, slideLabel(id, images_removed_at)).get(id)) : none("No slide");
  function actions(...names) {
    const action = (scan, name, isFirst) =>
      button(name, () => ACTIONS[name][1](scan, update), {
        ...(isFirst ? { class: "row-link" } : { kind: "quiet" }),
        "data-key": `${name} ${scan.id}`,
      });
    const possible = (scan) => names.filter((name) => ACTIONS[name][0](scan));
    return (scan) => h("div.buttons", possible(scan).map((name, index) => action(scan, name, index === 0)));
  }
  const caseOf = (scan) =>
    scan.case_id ? h("a", { href: `#${casePath(scan.case_id)}` }, h("bdi", scan.accession)) : none();

  const columns = {
    in_progress: {
      Case: caseOf,
      State: (scan) => wordsOf(scan.state),
      Progress: (scan) => h("progress", { value: scan.progress, "aria-label": "Analysis" }),
    },
    problems: {
      Case: caseOf,
      Reason: (scan) => [
        h("b", wordsOf(scan.error?.reason ?? scan.state)),
        h("p", sentence(scan.error?.message ?? "")),
      ],
      Actions: actions("Retry", "Dismiss"),
    },
    unmatched: { Label: labelOf, Reason: whyUnmatched, Actions: actions("Assign", "Dismiss", "Control") },
    dismissed: { Label: labelOf, Actions: actions("Assign", "Control") },
  }[queue];

  async function load() {
    const [listing, { counts }] = await Promise.all([
      ScanService.ListScans({ queue, page_size: PAGE_SIZE, page_token: pager.token }),
      CaseService.ListCases({ page_size: 1 }),
    ]);
    return { ...listing, counts };
  }

  const row = (scan) =>
    h(
      "tr",
      h("th", { scope: "row" }, h("bdi", scan.file), h("p.muted", `${scan.scanner} · ${dateTime(scan.received_at)}`)),
      Object.values(columns).map((cell) => h("td", cell(scan))),
    );
  const draw = ({ scans, next_page_token }) => [
    table(["File", ...Object.keys(columns)], scans.map(row), "No scans here."),
    pager.controls(next_page_token),
  ];
  const heading = h("h1", queue === "in_progress" ? "Scans in progress" : `${QUEUES[queue]} scans`);
  const update = showFrame({ root, signal, heading, load, draw });
}
