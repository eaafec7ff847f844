import { h } from "./dom.js";

// Kept, since a browser may collect an input that nothing refers to while its chooser is open.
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
    if (event.dataTransfer.files.length && !document.querySelector("dialog")) onDropped([...event.dataTransfer.files]);
  });
}

export function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
