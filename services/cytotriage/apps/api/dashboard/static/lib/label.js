import { ImageService } from "./api.js";
import { fill, h } from "./dom.js";
import { none } from "./widgets.js";

/** A slide's label: its picture, if the file has one, and what the scanner read from it. */
export function slideLabel(scanId, removedAt) {
  if (removedAt) return h("div.slide-label", none("The label is no longer kept"));
  const element = h("div.slide-label");
  ImageService.GetLabel({ scan_id: scanId }).then(
    ({ jpeg, barcodes, texts }) => {
      const lines = [...barcodes.map((code) => ["Barcode", code]), ...texts.map((text) => ["Text", text])];
      fill(
        element,
        jpeg && h("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "The slide's label" }),
        lines.length > 0 &&
          h(
            "ul",
            lines.map(([kind, text]) => h("li", none(kind), " ", h("bdi", text))),
          ),
        !jpeg && !lines.length && none("No label in the file"),
      );
    },
    () => fill(element, none("The label cannot be read")),
  );
  return element;
}
