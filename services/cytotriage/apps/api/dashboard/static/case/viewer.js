import { cropSideUm, imagesPath, isPlace } from "../lib/findings.js";
import { fill, h } from "../lib/dom.js";
import { constants } from "../lib/session.js";
import { banner } from "../lib/widgets.js";
import { drawMarkers, findingNear, placeCursor } from "./markers.js";

const FOLLOW_AFTER_MS = 120;
const PAN_SHARE = 0.08;
const FIELD_STEP_SHARE = 0.9;
const LONGEST_BAR_PX = 120;
const RETRY_MS = 3000;
const OPTIONS = {
  drawer: "canvas",
  showNavigationControl: false,
  tabIndex: -1,
  animationTime: 0.25,
  maxZoomPixelRatio: 8,
  minPixelRatio: 0.7,
  immediateRender: true,
  imageLoaderLimit: 4,
  visibilityRatio: 0.5,
  preserveImageSizeOnResize: true,
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
};

/**
 * The whole slide. After a jump it follows the current finding, until the whole slide is asked for again.
 * Choosing a place to view is a jump.
 */
export class Viewer {
  isAiming = false;
  #seadragon;
  #planes = [];
  #areMarkersShown = true;
  #isFollowing = false;
  #followTimer;
  #retryTimer;
  #failedTiles = new Set();
  /** The finding whose size last set the zoom. */
  #fitted;
  /** The last field that `stepField` showed, and its grid. */
  #field;
  #stage = h("div.stage");
  #markers = h("canvas.markers");
  #cursor = h("div.cursor", { hidden: true });
  #scaleBar = h("div.scale-bar");
  #problem = h("div.viewer-problem", { role: "alert" });

  constructor(review, { onAdd, signal }) {
    Object.assign(this, { review, onAdd, signal });
    const aiming = h(
      "div.aiming",
      h("p", "Bring the nucleus under the cross with the arrows and press Enter, or click it. Esc cancels."),
    );
    const attributes = { tabindex: 0, role: "application", "aria-label": "Whole slide" };
    this.element = h(
      "div.viewer",
      attributes,
      this.#stage,
      this.#markers,
      this.#cursor,
      aiming,
      this.#scaleBar,
      this.#problem,
    );
    review.on(["findings", "verdicts"], () => this.#drawOverlays());
    review.on(["current"], () => this.#follow());
    review.on(["plane"], () => this.#showPlane());
    signal.addEventListener("abort", () => {
      clearTimeout(this.#followTimer);
      clearTimeout(this.#retryTimer);
      this.#seadragon?.destroy();
      this.#seadragon = null;
    });
  }

  get hasFocus() {
    return this.element.contains(document.activeElement);
  }

  /** Starts loading tiles. It is not in the constructor, so that tiles do not compete with the gallery's first pictures. */
  start() {
    if (this.#seadragon || this.signal.aborted) return;
    const seadragon = OpenSeadragon({ element: this.#stage, ...OPTIONS });
    this.#seadragon = seadragon;
    seadragon.addHandler("update-viewport", () => this.#drawOverlays());
    seadragon.addHandler("canvas-click", (event) => event.quick && this.#clicked(event.position));
    // OpenSeadragon's own keys would rotate and flip the slide under the markers.
    for (const name of ["canvas-key", "canvas-key-press"])
      seadragon.addHandler(name, (event) => (event.preventDefaultAction = true));
    seadragon.addHandler("tile-load-failed", ({ tile }) => {
      this.#failedTiles.add(tile);
      if (this.#retryTimer || this.signal.aborted) return;
      fill(this.#problem, banner("danger", "Part of the slide did not load. Trying again."));
      this.#retryTimer = setTimeout(() => this.#retryTiles(), RETRY_MS);
    });
    const { slide } = this.review.analysis;
    seadragon.viewport.fitBounds(new OpenSeadragon.Rect(0, 0, 1, slide.height_px / slide.width_px), true);
    slide.planes_z_um.forEach((_, plane) => {
      const getTileUrl = (level, column, row) => `${imagesPath(this.review.source)}/${plane}/${level}/${column}_${row}.jpg`;
      const tileSource = {
        width: slide.width_px,
        height: slide.height_px,
        tileSize: constants.tile_px,
        tileOverlap: 0,
        getTileUrl,
      };
      const success = ({ item }) => {
        this.#planes[plane] = item;
        item.addHandler("fully-loaded-change", () => this.#showPlane());
        this.#isFollowing ? this.jump() : seadragon.viewport.goHome(true);
        this.#showPlane();
      };
      seadragon.addTiledImage({ tileSource, opacity: 0, success });
    });
  }

  jump() {
    const { current, analysis } = this.review;
    if (!current) return;
    clearTimeout(this.#followTimer);
    this.#isFollowing = true;
    this.#fitted = current;
    this.start();
    const { viewport } = this.#seadragon;
    const { x: widthPx, y: heightPx } = viewport.getContainerSize();
    const fieldUm = cropSideUm(current) * (isPlace(current) ? 1 : 1.8);
    const viewWidthPx = ((fieldUm / analysis.mpp) * widthPx) / Math.min(widthPx, heightPx);
    viewport.zoomTo(analysis.slide.width_px / viewWidthPx, null, true);
    this.#centreOn(current);
  }

  showWhole() {
    clearTimeout(this.#followTimer);
    this.#isFollowing = false;
    this.#seadragon?.viewport.goHome();
  }

  zoom(factor) {
    this.#seadragon?.viewport.zoomBy(factor).applyConstraints();
  }

  pan(key) {
    const viewport = this.#seadragon?.viewport;
    if (!viewport) return;
    const step = viewport.getBounds().height * (this.isAiming ? PAN_SHARE / 2 : PAN_SHARE);
    const [across, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
    viewport.panBy(new OpenSeadragon.Point(across * step, down * step), true).applyConstraints();
  }

  /** Steps through the slide in overlapping fields, row by row, at the current zoom. Returns false at its end. */
  stepField(direction) {
    const viewport = this.#seadragon?.viewport;
    if (!viewport) return true;
    const { width_px, height_px } = this.review.analysis.slide;
    const [view, height] = [viewport.getBounds(), height_px / width_px];
    const [columns, rows] = [1 / view.width, height / view.height].map((fields) => Math.ceil(fields / FIELD_STEP_SHARE));
    // A new zoom is a new grid, and starts again at the top left.
    const index = this.#field?.columns === columns && this.#field.rows === rows ? this.#field.index + direction : 0;
    if (index < 0 || index >= columns * rows) return false;
    this.#field = { index, columns, rows };
    const [row, along] = [Math.floor(index / columns), index % columns];
    const column = row % 2 ? columns - 1 - along : along;
    viewport.panTo(new OpenSeadragon.Point((column + 0.5) / columns, ((row + 0.5) / rows) * height), true);
    return true;
  }

  toggleMarkers() {
    this.#areMarkersShown = !this.#areMarkersShown;
    this.#drawOverlays();
  }

  aim(isAiming) {
    this.start();
    this.isAiming = isAiming;
    this.element.classList.toggle("is-aiming", isAiming);
  }

  /** Adds a cell at a point of the viewer, by default under the cross. */
  addCell(point) {
    const view = this.#view();
    const { x, y } = point ?? { x: view.width / 2, y: view.height / 2 };
    this.onAdd(
      Math.round(view.x_px + x / view.zoom),
      Math.round(view.y_px + y / view.zoom),
      this.review.analysis.mpp / view.zoom,
    );
  }

  /** The warning stays until a round passes in which no tile fails. */
  #retryTiles() {
    this.#retryTimer = this.#failedTiles.size && setTimeout(() => this.#retryTiles(), RETRY_MS);
    if (!this.#retryTimer) return fill(this.#problem);
    // OpenSeadragon takes a failed tile for one that does not exist. Setting the clip makes it look again.
    for (const tile of this.#failedTiles) tile.exists = true;
    this.#failedTiles.clear();
    for (const image of this.#planes) image?.setClip(null);
  }

  #clicked(point) {
    if (this.isAiming) this.addCell(point);
    else if (this.#areMarkersShown) this.review.select(findingNear(this.review, this.#view(), point));
  }

  #follow() {
    if (this.#seadragon) placeCursor(this.#cursor, this.review, this.#view());
    clearTimeout(this.#followTimer);
    const { current } = this.review;
    if (!this.#isFollowing && !isPlace(current)) return;
    // The reader's zoom is kept from cell to cell, and also for a cell that they add inside a place.
    const needsFit = isPlace(current) || (isPlace(this.#fitted) && current.kind !== "added");
    this.#followTimer = setTimeout(() => (needsFit ? this.jump() : this.#centreOn(current)), FOLLOW_AFTER_MS);
  }

  #centreOn({ x_px, y_px }) {
    const { width_px } = this.review.analysis.slide;
    this.#seadragon.viewport.panTo(new OpenSeadragon.Point(x_px / width_px, y_px / width_px), true);
  }

  /** The former plane stays beneath until the new one has loaded, so that focusing does not flash. */
  #showPlane() {
    const shown = this.#planes[this.review.plane];
    if (!shown || !this.#seadragon) return;
    const { world } = this.#seadragon;
    const wasHidden = !shown.getOpacity();
    world.setItemIndex(shown, world.getItemCount() - 1);
    shown.setOpacity(1);
    if (shown.getFullyLoaded() && !wasHidden) {
      for (const image of this.#planes) if (image !== shown) image?.setOpacity(0);
    }
    this.element.ariaBusy = !shown.getFullyLoaded();
  }

  #view() {
    const { viewport } = this.#seadragon;
    const [bounds, size, { width_px }] = [
      viewport.getBounds(true),
      viewport.getContainerSize(),
      this.review.analysis.slide,
    ];
    return {
      x_px: bounds.x * width_px,
      y_px: bounds.y * width_px,
      zoom: size.x / (bounds.width * width_px),
      width: size.x,
      height: size.y,
    };
  }

  #drawOverlays() {
    if (!this.#seadragon) return;
    const view = this.#view();
    drawMarkers(this.#markers, this.review, view, this.#areMarkersShown);
    placeCursor(this.#cursor, this.review, view);
    this.#cursor.hidden = !this.#areMarkersShown || !this.review.current;
    const umPerScreenPx = this.review.analysis.mpp / view.zoom;
    const barUm = roundedDown(LONGEST_BAR_PX * umPerScreenPx);
    this.#scaleBar.style.width = `${barUm / umPerScreenPx}px`;
    this.#scaleBar.textContent = barUm < 1000 ? `${barUm} µm` : `${barUm / 1000} mm`;
  }
}

/** Rounds down to 1, 2 or 5 times a power of ten. */
function roundedDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((factor) => factor * power <= value) ?? 1);
}
