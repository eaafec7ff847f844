// Uploads outlive the page that started them, so a reviewer can read while slides are sent.

import { CALL_HEADERS, errorOf, ScanService, unreachable } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { casePath } from "../lib/router.js";
import { session } from "../lib/session.js";
import { button, field, textInput, toast } from "../lib/widgets.js";
import { counted, number, sentence } from "../lib/words.js";

const uploads = new Set();
const changes = new EventTarget();
const announce = () => changes.dispatchEvent(new Event("change"));
const megabytes = (bytes) => `${number(Math.ceil(bytes / 1e6))} MB`;
const isUnderWay = ({ error, original }) => !error && !original;
let sending = Promise.resolve();

addEventListener("beforeunload", (event) => [...uploads].some(isUnderWay) && event.preventDefault());

export function openUpload(files) {
  const accession = textInput({ autofocus: true });
  function queueAll() {
    for (const file of files) queue({ file, accession: accession.value.trim() });
  }
  openDialog({
    title: `Analyse ${counted(files.length, "slide")}`,
    body: [
      h(
        "ul.files",
        files.map((file) => h("li", h("bdi", file.name), h("span.muted", megabytes(file.size)))),
      ),
      files.length === 1 &&
        field("Accession (optional)", accession, "Without it, the slide's barcode or file name is used."),
    ],
    submit: { label: "Upload", run: queueAll },
  });
}

export function progressRow(name, state, share) {
  return h("li", h("bdi", name), h("span.muted", state), h("progress", { value: share, "aria-label": state }));
}

export function uploadList(signal) {
  const element = h("ul.activity", { "aria-label": "Uploads" });
  function row(upload) {
    const { file, error, original } = upload;
    if (isUnderWay(upload)) return progressRow(file.name, "Uploading", upload.share);
    const why = error && sentence(error.message.replace(`${file.name}: `, ""));
    return h(
      error ? "li.failed" : "li",
      h("bdi", file.name),
      h("span", error ? `Not uploaded. ${why}` : ["Nothing was added. ", duplicateNote(original)]),
      error && error.code !== "invalid_argument" && button("Try again", () => queue(upload)),
      button("Close", () => {
        uploads.delete(upload);
        announce();
      }),
    );
  }
  const show = () => fill(element, [...uploads].map(row));
  changes.addEventListener("change", show, { signal });
  show();
  return element;
}

function duplicateNote({ case_id, accession, dismissed, is_control }) {
  const [path, place] =
    (case_id && [casePath(case_id), ["is in case ", h("bdi", accession)]]) ||
    (is_control && ["/staining", "is a control slide"]) ||
    (dismissed ? ["/scans/dismissed", "was dismissed"] : ["/scans/unmatched", "has no case"]);
  return ["The same file came before, and ", h("a", { href: `#${path}` }, place), "."];
}

function queue(upload) {
  uploads.add(Object.assign(upload, { share: 0, error: null }));
  announce();
  sending = sending.then(async () => {
    try {
      const { scan_id, duplicate } = await send(upload);
      if (duplicate) upload.original = (await ScanService.GetScan({ scan_id })).scan;
      else uploads.delete(upload);
    } catch (error) {
      upload.error = error;
    }
    // Each message replaces the last, so it repeats what has gone wrong so far.
    const notAdded = [...uploads].filter((each) => !isUnderWay(each)).length;
    toast(
      !uploads.has(upload) && ["Uploaded ", h("bdi", upload.file.name), ". "],
      notAdded > 0 && `${counted(notAdded, "file")} not added. The worklist says why.`,
    );
    announce();
  });
}

// Unlike fetch, XMLHttpRequest tells an upload's progress.
function send(upload) {
  const { file, accession } = upload;
  if (file.size > session.max_slide_bytes) {
    throw errorOf(400, { code: "invalid_argument", message: `The limit is ${megabytes(session.max_slide_bytes)}.` });
  }
  const headers = {
    ...CALL_HEADERS,
    "Content-Type": "application/octet-stream",
    "X-File-Name": encodeURIComponent(file.name),
  };
  if (accession) headers["X-Accession"] = encodeURIComponent(accession);
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", "/slides");
    request.responseType = "json";
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded, total }) => {
      upload.share = loaded / (total || 1);
      announce();
    };
    request.onload = () =>
      request.status < 300 ? resolve(request.response) : reject(errorOf(request.status, request.response));
    request.onerror = () => reject(unreachable());
    request.send(file);
  });
}
