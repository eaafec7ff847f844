// Every page. One with `nav` gets a link in the top bar, and the first that a user may see is their home.
// `show({ root, params, signal, memory })` fills `root`; `signal` aborts when the page is left. What it puts in `memory`
// is there again after Back. A page with `isInUse` gets its link only if that resolves to true.
// A path or a title must never hold an accession, a file name or search text: browsers keep both in their history.

import { showAudit } from "./admin/audit.js";
import { showUsers } from "./admin/users.js";
import { showCase } from "./case/page.js";
import { showLaboratorySystem } from "./laboratory/page.js";
import { showTally } from "./laboratory/tally.js";
import { arePlatesInUse, showPlates } from "./plates/list.js";
import { showPlate } from "./plates/page.js";
import { showQuality } from "./quality/page.js";
import { areSetsInUse, showSets } from "./reading-sets/list.js";
import { showSet } from "./reading-sets/page.js";
import { showReading } from "./reading-sets/reading.js";
import { showReport } from "./report/page.js";
import { showRuns } from "./staining/list.js";
import { showRun } from "./staining/page.js";
import { showCases } from "./worklist/cases.js";
import { showScans } from "./worklist/scans.js";

const STAFF = ["reviewer", "pathologist", "admin"];

export const PAGES = [
  { path: "/worklist/:filter?", title: "Worklist", nav: "/worklist", roles: STAFF, show: showCases },
  { path: "/scans/:queue", title: "Scans", under: "/worklist", roles: STAFF, show: showScans },
  { path: "/cases/:caseId/:scanId?", title: "Case", roles: STAFF, show: showCase },
  { path: "/cases/:caseId/reports/:number", title: "Report", roles: STAFF, show: showReport },
  { path: "/staining", title: "Staining", nav: "/staining", roles: STAFF, show: showRuns },
  { path: "/staining/:runId", title: "Staining run", under: "/staining", roles: STAFF, show: showRun },
  { path: "/plates", title: "Plates", nav: "/plates", roles: STAFF, show: showPlates, isInUse: arePlatesInUse },
  { path: "/plates/:plateId", title: "Plate", under: "/plates", roles: STAFF, show: showPlate },
  { path: "/tally/:day?", title: "Tally", nav: "/tally", roles: STAFF, show: showTally },
  { path: "/laboratory-system", title: "Laboratory system", under: "/tally", roles: STAFF, show: showLaboratorySystem },
  { path: "/quality/:weeks?/:until?", title: "Quality", nav: "/quality", roles: ["pathologist", "admin"], show: showQuality },
  { path: "/sets", title: "Sets", nav: "/sets", roles: STAFF, show: showSets, isInUse: areSetsInUse },
  { path: "/sets/:setId", title: "Reading set", under: "/sets", roles: STAFF, show: showSet },
  { path: "/readings/:readingId", title: "Reading", under: "/sets", roles: STAFF, show: showReading },
  { path: "/users", title: "Users", nav: "/users", roles: ["admin"], show: showUsers },
  { path: "/audit", title: "Audit trail", nav: "/audit", roles: ["admin"], show: showAudit },
];
