import { startRouter } from "./lib/router.js";
import { hasRole, session, startSession } from "./lib/session.js";
import { startVerdictQueue } from "./lib/verdict-queue.js";
import { PAGES } from "./pages.js";
import { showSessionAlerts } from "./shell/alerts.js";
import { offerPassword } from "./shell/password.js";
import { showTopBar } from "./shell/top-bar.js";
import { errorPage } from "./lib/widgets.js";

const root = document.getElementById("page");
const isFirstVisit = !location.hash; // a reload has the page in its address

showSessionAlerts();
try {
  await startSession();
  startVerdictQueue(session.user.name);
  showTopBar(PAGES);
  startRouter(root, PAGES);
  if (isFirstVisit && hasRole("reviewer", "pathologist", "admin")) offerPassword();
} catch (error) {
  root.replaceChildren(errorPage(error.message));
}
