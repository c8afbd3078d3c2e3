/** @typedef {import("./shapes.js").Point} Point */
/** @typedef {import("./shapes.js").Box} Box */

const MARGIN = 16;
const LARGEST_SCALE = 64;

/** Where the picture lies on the stage. "Screen" points are CSS pixels from the stage's top left corner. */
export class View {
  picture = { width: 1, height: 1 };
  stage = { width: 1, height: 1 };
  scale = 1;
  /** @type {Point} */
  origin = [0, 0];
  /** It stays so when the window changes, until the user zooms or pans. */
  isFitted = true;

  get #fittingScale() {
    const across = (this.stage.width - 2 * MARGIN) / this.picture.width;
    return Math.max(1e-4, Math.min(across, (this.stage.height - MARGIN / 2) / this.picture.height, LARGEST_SCALE));
  }

  fit() {
    this.scale = this.#fittingScale;
    this.origin = [
      (this.stage.width - this.picture.width * this.scale) / 2,
      (this.stage.height - this.picture.height * this.scale) / 2,
    ];
    this.isFitted = true;
  }

  /**
   * @param {number} factor
   * @param {Point} fixed The screen point that does not move.
   */
  zoom(factor, fixed = [this.stage.width / 2, this.stage.height / 2]) {
    const [x, y] = this.toPicture(fixed);
    this.scale = Math.min(LARGEST_SCALE, Math.max(this.#fittingScale / 2, this.scale * factor));
    this.moveTo([fixed[0] - x * this.scale, fixed[1] - y * this.scale]);
  }

  /**
   * Some of the picture always stays in sight.
   * @param {Point} origin
   */
  moveTo([x, y]) {
    const kept = 3 * MARGIN;
    this.origin = [
      Math.min(this.stage.width - kept, Math.max(kept - this.picture.width * this.scale, x)),
      Math.min(this.stage.height - kept, Math.max(kept - this.picture.height * this.scale, y)),
    ];
    this.isFitted = false;
  }

  /**
   * @param {Point} point
   * @returns {Point}
   */
  toPicture([x, y]) {
    return [(x - this.origin[0]) / this.scale, (y - this.origin[1]) / this.scale];
  }

  /**
   * @param {Point} point
   * @returns {Point}
   */
  toScreen([x, y]) {
    return [x * this.scale + this.origin[0], y * this.scale + this.origin[1]];
  }

  /**
   * The nearest point of the picture.
   * @param {Point} point
   * @returns {Point}
   */
  clamped([x, y]) {
    return [Math.min(this.picture.width, Math.max(0, x)), Math.min(this.picture.height, Math.max(0, y))];
  }

  /**
   * The picture's pixels that are in sight.
   * @returns {Box}
   */
  get visible() {
    const [x1, y1] = this.clamped(this.toPicture([0, 0]));
    const [x2, y2] = this.clamped(this.toPicture([this.stage.width, this.stage.height]));
    return [Math.floor(x1), Math.floor(y1), Math.ceil(x2), Math.ceil(y2)];
  }
}
