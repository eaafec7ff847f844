import { MethylationService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { acceptDrops, chooseFiles, oneAtATime } from "../lib/files.js";
import { bindKeys } from "../lib/keys.js";
import { platePath } from "../lib/methylation.js";
import { isBlinded } from "../lib/session.js";
import { button, Pager, table, toastError } from "../lib/widgets.js";
import { dateTime, number } from "../lib/words.js";
import { controlsBadge } from "./run.js";
import { openPlateUpload } from "./upload.js";

const HEADINGS = ["Plate", "File", "Model", "Controls", "Attached", "Uploaded"];

/** If the methylation service does not answer, the link stays, so that its page can say so. */
export const arePlatesInUse = async () =>
  !isBlinded() && (await MethylationService.ListModels().catch(() => ({ plates_in_use: true }))).plates_in_use;

export async function showPlates({ root, signal, memory }) {
  if (isBlinded()) throw new Error("Blinded mode hides plates. Leave blinded mode first.");
  const list = h("div.list");
  const pager = new Pager(() => update().catch(toastError), memory);
  async function update() {
    const { plates, next_page_token } = await MethylationService.ListPlates({ page_token: pager.token });
    const none = "No plates yet. Drop a qPCR export on this page.";
    fill(list, table(HEADINGS, plates.map(plateRow), none), pager.controls(next_page_token));
  }
  await update();

  const take = oneAtATime("export", (file) => openPlateUpload(file).catch(toastError));
  const add = () => chooseFiles({}, take);
  bindKeys("Plates", [{ keys: ["a"], does: "Add a plate", run: add }], signal);
  acceptDrops(root, take, signal);
  root.classList.add("plates");
  const adding = button("Add a plate", add, { key: "a", kind: "primary" });
  fill(root, h("div.sheet", h("div.title-row", h("h1", "Methylation plates"), adding), list));
}

function plateRow({ id, file_name, model, status, samples, attached, uploaded_by, uploaded_at }) {
  return h(
    "tr",
    h("th", { scope: "row" }, h("a", { href: `#${platePath(id)}` }, `Plate ${id}`)),
    h("td", h("bdi", file_name)),
    h("td", h("span.badges", model.name, model.simulated && h("span.badge.simulated", "Simulated"))),
    h("td", controlsBadge(status)),
    h("td", `${number(attached)} of ${number(samples)}`),
    h("td.muted", `${dateTime(uploaded_at)}, ${uploaded_by}`),
  );
}
