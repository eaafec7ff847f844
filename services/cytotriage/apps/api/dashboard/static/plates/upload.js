import { MethylationService } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { base64Of } from "../lib/files.js";
import { platePath, simulationBanner } from "../lib/methylation.js";
import { go, whileHere } from "../lib/router.js";
import { field, textInput, toast } from "../lib/widgets.js";
import { ROLES } from "./words.js";

const MAX_BYTES = 50e6;
const COLUMNS = { well: "Well", sample: "Sample", marker: "Marker", ct: "Ct" };
const NAMED_ROLES = ["positive_control", "negative_control", "no_template", "calibrator"];

export async function openPlateUpload(file) {
  const models = (await whileHere(MethylationService.ListModels())).models.filter((each) => each.assay === "qmsp");
  const notice = h("div");
  const showNotice = () => fill(notice, models.length > 0 && simulationBanner(models[model.selectedIndex]));
  const model = h(
    "select",
    { onchange: showNotice },
    models.map(({ name, digest }) => h("option", { value: digest }, name)),
  );
  const plateMap = h("input", { type: "file" });
  const [standards, sheet, omit, notAmplified] = Array.from({ length: 4 }, () => textInput());
  const columns = Object.keys(COLUMNS).map((name) => [name, textInput()]);
  const controls = NAMED_ROLES.map((role) => [role, textInput()]);

  async function run() {
    const reading = {
      plate_map: plateMap.files[0] && (await namedFile(plateMap.files[0])),
      columns: Object.fromEntries(columns.map(([name, { value }]) => [name, value.trim()]).filter(([, text]) => text)),
      roles: Object.fromEntries(controls.flatMap(([role, input]) => listed(input).map((name) => [name, role]))),
      quantities: Object.fromEntries(listed(standards).map(quantityOf)),
      omit: omit.value.split(/[\s,;]+/).filter(Boolean),
      not_amplified: listed(notAmplified),
      sheet: sheet.value.trim(),
    };
    const reply = await MethylationService.UploadPlate({ model: model.value, file: await namedFile(file), reading });
    await go(platePath(reply.plate_id));
    if (!reply.new) toast("This plate was uploaded before.");
  }

  showNotice();
  openDialog({
    title: "Score a plate",
    body: [
      h("b", h("bdi", file.name)),
      field("Model", model),
      notice,
      field("Plate map (optional)", plateMap, "Only if the export names no samples."),
      h(
        "details",
        h("summary", "Columns, controls and wells"),
        h(
          "div.plate-options",
          columns.map(([name, input]) => field(`Heading of the ${COLUMNS[name]} column`, input)),
          controls.map(([role, input]) => field(ROLES[role], input, "Sample names, with ; between")),
          field("Standards", standards, "Such as Std1=1000; Std2=100"),
          field("Wells to leave out", omit, "Such as A1; B2"),
          field("Ct that means no amplification", notAmplified, "Such as 40"),
          field("Sheet of the workbook", sheet),
        ),
      ),
      h("p.muted", "You see the plate before anything is attached to a case."),
    ],
    submit: { label: "Score", run },
  });
}

function listed({ value }) {
  return value
    .split(";")
    .map((each) => each.trim())
    .filter(Boolean);
}

function quantityOf(text) {
  const [, name, quantity] = text.match(/^(.*\S)\s*=\s*([\d.e+-]+)$/i) ?? [];
  if (!(Number(quantity) > 0)) throw new Error(`Write “${text}” as a name, = and a number such as 1000 or 0.5.`);
  return [name, Number(quantity)];
}

async function namedFile(file) {
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is larger than ${MAX_BYTES / 1e6} MB.`);
  return { name: file.name, content: await base64Of(file) };
}
