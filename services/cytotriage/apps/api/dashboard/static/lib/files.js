import { openDialog } from "./dialog.js";
import { h } from "./dom.js";

// Without this reference, a browser may garbage-collect the input while its file chooser is open.
let chooser;

export function chooseFiles(attributes, onChosen) {
  chooser = h("input", { type: "file", ...attributes, onchange: (event) => onChosen([...event.target.files]) });
  chooser.click();
}

export function acceptDrops(root, onDropped, signal) {
  const listen = (type, listener) => addEventListener(type, listener, { signal });
  listen("dragover", (event) => {
    event.preventDefault();
    root.classList.toggle("dropping", event.dataTransfer.types.includes("Files"));
  });
  listen("dragleave", (event) => event.relatedTarget || root.classList.remove("dropping"));
  listen("drop", (event) => {
    event.preventDefault();
    root.classList.remove("dropping");
    const { files, items } = event.dataTransfer;
    if (!files.length || document.querySelector("dialog")) return;
    const folder = [...items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
    if (folder) refuseFiles(h("bdi", folder.name), " is a folder. Open it, and drop its files.");
    else onDropped([...files]);
  });
}

export const refuseFiles = (...why) => openDialog({ title: "Nothing was added", body: h("p", why) });

/** Makes a listener for files out of `take(file)`. `noun` names the kind of file. */
export const oneAtATime = (noun, take) => (files) =>
  files.length === 1 ? take(files[0]) : refuseFiles(`Add one ${noun} at a time, and no other file with it.`);

export function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
