import { startRouter } from "./lib/router.js";
import { session, startSession } from "./lib/session.js";
import { startVerdictQueue } from "./lib/verdict-queue.js";
import { PAGES } from "./pages.js";
import { showSessionAlerts } from "./shell/alerts.js";
import { showTopBar } from "./shell/top-bar.js";
import { errorPage } from "./lib/widgets.js";

const root = document.getElementById("page");

showSessionAlerts();
try {
  await startSession();
  startVerdictQueue(session.user.name);
  showTopBar(PAGES);
  startRouter(root, PAGES);
} catch (error) {
  root.replaceChildren(errorPage(error.message));
}
