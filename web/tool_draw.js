// Drawing by hand.

import { ACCENT } from "./painter.js";
import { areaOf, boxAround, cornersOf, distance, newShape, rectangleOf } from "./shapes.js";

/** @typedef {import("./shapes.js").Point} Point */
/** @typedef {import("./stage.js").Gesture} Gesture */
/** @typedef {import("./painter.js").Painter} Painter */

/** In screen pixels. */
const CLOSING_REACH = 9;
const SAME_PLACE = 3;

class DrawingTool {
  cursor = "crosshair";
  /** @type {Point[]} */
  points = [];
  /** @type {Point | null} */
  pointer = null;

  /** @param {import("./editor.js").Editor} editor */
  constructor(editor) {
    this.editor = editor;
  }

  get hasDraft() {
    return this.points.length > 0;
  }

  /** @param {Point | null} at */
  hover(at) {
    this.pointer = at && this.editor.view.clamped(at);
    this.editor.repaint();
  }

  /** @param {Point} at */
  add(at) {
    this.points.push(this.editor.view.clamped(at));
    this.editor.select([]);
  }

  back() {
    this.points.pop();
    this.editor.changed();
  }

  cancel() {
    this.points = [];
    this.editor.changed();
  }

  putAside() {
    const { points } = this;
    this.cancel();
    return () => void (this.points = points);
  }
}

export class PolygonTool extends DrawingTool {
  get canFinish() {
    return this.points.length >= 3;
  }
  get hint() {
    return this.canFinish ? "Click the first corner, or double-click, to close it." : "Click each corner in turn.";
  }

  /**
   * @param {Point} at
   * @param {number} index
   * @param {number} reach
   */
  #isNear(at, index, reach) {
    const { view } = this.editor;
    return this.hasDraft && distance(view.clamped(at), this.points[index]) * view.scale <= reach;
  }

  /**
   * @param {Point} at
   * @param {PointerEvent} event
   * @returns {Gesture}
   */
  press(at, event) {
    if (event.button !== 0) return { click: () => this.back() };
    const click = () => {
      const isRepeat = this.#isNear(at, this.points.length - 1, SAME_PLACE);
      if (this.canFinish && (isRepeat || this.#isNear(at, 0, CLOSING_REACH))) this.finish();
      else if (!isRepeat) this.add(at);
    };
    return { click };
  }

  finish() {
    this.editor.addObject([newShape("polygon", this.points)], boxAround(this.points));
    this.cancel();
  }

  /** @param {Painter} painter */
  paint(painter) {
    const { points, pointer } = this;
    if (!this.hasDraft) return;
    painter.path(pointer ? [...points, pointer] : points, { colour: ACCENT, opacity: 0.25, open: true });
    for (const point of points) painter.dot(point, 4, "#fff");
    if (pointer && this.canFinish && this.#isNear(pointer, 0, CLOSING_REACH)) painter.dot(points[0], 8, ACCENT, "#fff");
  }
}

export class RectangleTool extends DrawingTool {
  canFinish = false;
  hint = "Drag from corner to corner, or click both.";

  /**
   * @param {Point} at
   * @param {PointerEvent} event
   * @returns {Gesture}
   */
  press(at, event) {
    if (event.button !== 0) return { click: () => this.cancel() };
    if (!this.hasDraft) this.add(at);
    this.hover(at);
    const finish = () => this.finish();
    return { click: finish, drag: (to) => this.hover(to), drop: finish };
  }

  finish() {
    if (!this.hasDraft || !this.pointer) return;
    const box = boxAround([this.points[0], this.pointer]);
    if (areaOf(box) * this.editor.view.scale ** 2 < SAME_PLACE ** 2) return;
    this.editor.addObject([rectangleOf(box)], box);
    this.cancel();
  }

  /** @param {Painter} painter */
  paint(painter) {
    if (!this.pointer) return;
    painter.crosshair(this.pointer);
    if (!this.hasDraft) return;
    painter.path(cornersOf(boxAround([...this.points, this.pointer])), { colour: ACCENT, opacity: 0.2 });
  }
}
