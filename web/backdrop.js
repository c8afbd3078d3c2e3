import * as api from "./api.js";
import { areaOf } from "./shapes.js";

/** @typedef {import("./shapes.js").Box} Box */
/** @typedef {import("./view.js").View} View */

const OVERVIEW_SIDE = 2048;
const LONGEST_SIDE = 4096;
const OVERVIEWS_KEPT = 5;
const REST_BEFORE_DETAIL_MS = 140;
/** From this scale on, pixels show as squares. */
const SHARP_SCALE = 5;

/** @type {Map<string, Promise<api.Pixels>>} */
const overviews = new Map();

/**
 * The whole picture, no larger than a screen. The last few are kept.
 * @param {string} picture
 * @param {boolean} afresh
 */
export function overviewOf(picture, afresh = false) {
  const overview = (!afresh && overviews.get(picture)) || api.view(picture, OVERVIEW_SIDE);
  overviews.delete(picture);
  overviews.set(picture, overview);
  overview.catch(() => overviews.delete(picture));
  for (const old of [...overviews.keys()].slice(0, -OVERVIEWS_KEPT)) overviews.delete(old);
  return overview;
}

/** The picture under the shapes. Once a zoomed view rests, the part in sight is fetched in full detail. */
export class Backdrop {
  /** @type {{bitmap: ImageBitmap, region: Box} | null} */
  #detail = null;
  #timer = 0;
  #lastRequest = "";
  #isClosed = false;
  #picture;
  #overview;
  #sharpened;

  /**
   * @param {string} picture
   * @param {api.Pixels} overview
   * @param {() => void} sharpened
   */
  constructor(picture, overview, sharpened) {
    this.#picture = picture;
    this.#overview = overview;
    this.#sharpened = sharpened;
  }

  close() {
    clearTimeout(this.#timer);
    this.#isClosed = true;
    this.#detail?.bitmap.close();
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {View} view
   */
  paint(context, view) {
    /** @type {(bitmap: ImageBitmap, region: Box) => void} */
    const place = (bitmap, [x1, y1, x2, y2]) => {
      context.imageSmoothingEnabled = view.scale < SHARP_SCALE || bitmap.width < x2 - x1;
      context.drawImage(bitmap, ...view.toScreen([x1, y1]), (x2 - x1) * view.scale, (y2 - y1) * view.scale);
    };
    context.imageSmoothingQuality = "medium";
    place(this.#overview.bitmap, [0, 0, this.#overview.width, this.#overview.height]);
    const needsDetail = view.scale * devicePixelRatio > (1.1 * this.#overview.bitmap.width) / this.#overview.width;
    if (needsDetail && this.#detail) place(this.#detail.bitmap, this.#detail.region);
    clearTimeout(this.#timer);
    if (needsDetail) this.#timer = setTimeout(() => this.#fetchDetail(view), REST_BEFORE_DETAIL_MS);
  }

  /** @param {View} view */
  async #fetchDetail(view) {
    const region = view.visible;
    const longest = Math.max(region[2] - region[0], region[3] - region[1]);
    const side = Math.min(LONGEST_SIDE, longest, Math.ceil(longest * view.scale * devicePixelRatio));
    const request = String([region, side]);
    if (areaOf(region) === 0 || request === this.#lastRequest) return;
    this.#lastRequest = request;
    // Without the detail, the overview still shows.
    const pixels = await api.view(this.#picture, side, region).catch(() => null);
    if (!pixels || this.#isClosed || request !== this.#lastRequest) return pixels?.bitmap.close();
    this.#detail?.bitmap.close();
    this.#detail = { bitmap: pixels.bitmap, region };
    this.#sharpened();
  }
}
