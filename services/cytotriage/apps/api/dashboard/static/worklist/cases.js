import { CaseService, ScanService } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { methylationBadge } from "../lib/methylation.js";
import { patientInWords } from "../lib/patient.js";
import { casePath, go } from "../lib/router.js";
import { isBlinded, session } from "../lib/session.js";
import { banner, callBadge, none, Pager, statusBadge, table, urgentBadge } from "../lib/widgets.js";
import { ACTIONS, CALLS, counted, dateTime, number, timeSince } from "../lib/words.js";
import { clearSearch, onSearchInput, searchText, setSearch } from "../shell/search.js";
import { FILTERS, showFrame } from "./frame.js";
import { progressRow } from "./upload.js";

const SCANS_IN_PROGRESS_SHOWN = 3;
const TYPING_PAUSE_MS = 150;

export function showCases({ root, params, signal, memory }) {
  const filter = FILTERS[params.filter ?? "open"];
  if (!filter) throw new Error("There is no such list.");
  const heading = h("h1", filter.title);
  const pager = new Pager(() => update(), memory);
  if (memory.search !== undefined) setSearch(memory.search);
  const restart = () => {
    pager.reset();
    update();
  };
  const callChoice = h(
    "select",
    { "aria-label": "Machine call", onchange: restart },
    h("option", { value: "" }, "Any machine call"),
    Object.entries(CALLS).map(([value, text]) => h("option", { value, selected: value === memory.call }, text)),
  );

  async function load() {
    const search = searchText();
    if (search !== memory.search) pager.reset();
    Object.assign(memory, { search, call: callChoice.value });
    // A search looks everywhere: a filter would make a case seem not to exist.
    const request = search ? { search } : { ...filter.request, machine_call: callChoice.value || undefined };
    const listing = await CaseService.ListCases({ ...request, page_token: pager.token });
    const inProgress = { queue: "in_progress", page_size: SCANS_IN_PROGRESS_SHOWN };
    const { scans } = listing.counts.in_progress ? await ScanService.ListScans(inProgress) : { scans: [] };
    return { ...listing, scans, search };
  }

  function draw({ cases, next_page_token, counts, scans, search }) {
    heading.textContent = search ? "Search of all cases" : filter.title;
    callChoice.disabled = Boolean(search);
    const hasMethylation = cases.some((summary) => summary.methylation_call);
    const hasPatients = cases.some((summary) => summary.patient);
    const machine = isBlinded() ? [] : ["Machine call", "Cells", hasMethylation && "Methylation"];
    const rows = cases.map((summary) => caseRow(summary, hasMethylation, hasPatients));
    const headings = ["Accession", hasPatients && "Patient", "Status", "HPV", ...machine, "Signed result", "Claimed by", "Since"];
    return [
      attention(counts),
      scans.length > 0 && scansInProgress(scans, counts.in_progress),
      table(headings, rows, search ? `No case matches “${search}”.` : "No cases here."),
      pager.controls(next_page_token),
      !isBlinded() && h("p.notice", session.notice),
    ];
  }

  const update = showFrame({ root, signal, heading, tools: !isBlinded() && callChoice, load, draw });
  let typing;
  onSearchInput(() => {
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || update(), TYPING_PAUSE_MS);
  }, signal);
}

function caseRow(summary, hasMethylation, hasPatients) {
  const { methylation_call, methylation_simulated } = summary;
  const noSlide = summary.methylation_only ? "No slide" : undefined;
  const path = casePath(summary.id);
  const open = (event) => event.target.closest("a") || !getSelection().isCollapsed || go(path);
  const link = h("a.row-link", { href: `#${path}`, "data-key": path }, h("bdi", summary.accession));
  const signed = summary.signed_call && [
    callBadge(summary.signed_call),
    summary.action && ` ${ACTIONS[summary.action]}`,
    summary.status !== "signed" && none(" earlier"),
  ];
  return h(
    "tr.opens",
    { onclick: open },
    h("th", { scope: "row" }, link, summary.urgent && urgentBadge()),
    hasPatients && h("td", summary.patient ? patientInWords(summary.patient) : none()),
    h("td", statusBadge(summary.status)),
    h("td", summary.hpv_genotypes || none()),
    !isBlinded() && [
      h("td", summary.machine_call ? callBadge(summary.machine_call) : none(noSlide)),
      h("td", summary.ds_cells === undefined ? none() : number(summary.ds_cells)),
      hasMethylation && h("td", methylation_call ? methylationBadge(methylation_call, methylation_simulated) : none()),
    ],
    h("td", signed || none()),
    h("td", summary.claimed_by === session.user.name ? "You" : (summary.claimed_by ?? none())),
    h("td.muted", { title: dateTime(summary.since) }, timeSince(summary.since)),
  );
}

function attention({ problems, unmatched, urgent_awaited }) {
  const link = (path, text) => h("a", { href: `#${path}`, "data-key": path, onclick: clearSearch }, text);
  if (!problems && !unmatched && !urgent_awaited) return null;
  return banner(
    "warning",
    h("b", "Needs attention"),
    urgent_awaited > 0 && link("/worklist/all", `${counted(urgent_awaited, "urgent case")} with no scan or plate yet`),
    problems > 0 && link("/scans/problems", `${counted(problems, "scan")} could not be analysed`),
    unmatched > 0 && link("/scans/unmatched", `${counted(unmatched, "scan")} with no case`),
  );
}

function scansInProgress(scans, count) {
  const row = (scan) =>
    progressRow(scan.accession ?? scan.file, scan.state === "running" ? "Analysing" : "Waiting", scan.progress);
  const more =
    count > scans.length && h("li", h("a", { href: "#/scans/in_progress" }, `${number(count - scans.length)} more`));
  return h("ul.activity", { "aria-label": "Scans in progress" }, scans.map(row), more);
}
