import { notify } from "./dom.js";
import { colourOf } from "./painter.js";
import { distance, handlesOf, moved, nearestOnEdge, rounded, shapeAt, withHandleAt } from "./shapes.js";

/** @typedef {import("./shapes.js").Point} Point */
/** @typedef {import("./shapes.js").Shape} Shape */
/** @typedef {import("./stage.js").Gesture} Gesture */
/**
 * A vertex under the pointer, or with `isNew`, the place on an edge where one would go.
 * @typedef {{shape: Shape, index: number, at: Point, isNew: boolean}} Grip
 */

/** In screen pixels. */
const REACH = 7;
/** The kinds of shape whose number of vertices may change. */
const FEWEST_VERTICES = new Map([["polygon", 3], ["linestrip", 2]]);

/** Selects and moves shapes, and moves, adds and removes their vertices. */
export class EditTool {
  hasDraft = false;
  canFinish = false;
  /** @type {Point | null} */
  #pointer = null;
  #editor;

  /** @param {import("./editor.js").Editor} editor */
  constructor(editor) {
    this.#editor = editor;
  }

  get hint() {
    if (this.#editor.selection.length === 0) return "Click a shape to select it, and Shift-click for more.";
    return "Drag a vertex to move it, or an edge to add one. Right-click removes one.";
  }
  get cursor() {
    if (this.#grip) return "pointer";
    return this.#editor.hovered.length > 0 ? "move" : "default";
  }

  /** @returns {Grip | undefined} */
  get #grip() {
    const { selection, view, hidesShapes } = this.#editor;
    const pointer = this.#pointer;
    if (!pointer || hidesShapes) return undefined;
    const vertices = selection.flatMap((shape) =>
      handlesOf(shape).map((at, index) => ({ shape, index, at, isNew: false })),
    );
    const edges = selection.filter((shape) => FEWEST_VERTICES.has(shape.type)).map((shape) => {
      const { after, at } = nearestOnEdge(shape, pointer);
      return { shape, index: after + 1, at, isNew: true };
    });
    /** @param {Grip[]} grips */
    const nearest = (grips) =>
      grips
        .filter(({ at }) => distance(at, pointer) * view.scale <= REACH)
        .sort((a, b) => distance(a.at, pointer) - distance(b.at, pointer))[0];
    return nearest(vertices) ?? nearest(edges);
  }

  /** @param {Point | null} at */
  hover(at) {
    const { sheet, view, hidesShapes } = this.#editor;
    this.#pointer = at;
    const shape = at && sheet && !hidesShapes && shapeAt(sheet.shapes, at, REACH / view.scale);
    this.#editor.highlight(shape ? [shape] : []);
  }

  /**
   * @param {Point} at
   * @param {PointerEvent} event
   * @returns {Gesture}
   */
  press(at, event) {
    const editor = this.#editor;
    this.hover(at);
    const grip = this.#grip;
    const [shape] = editor.hovered;
    if (event.button !== 0) return { click: () => this.back() };
    if (grip) return this.#reshaping(grip);
    if (!shape) return { click: () => editor.select([]) };
    if (event.shiftKey || event.ctrlKey || event.metaKey) return { click: () => editor.toggle([shape]) };
    if (!editor.selection.includes(shape)) editor.select([shape]);
    return {
      click: () => editor.select([shape]),
      drag: (to) => {
        const step = editor.limited([to[0] - at[0], to[1] - at[1]]);
        editor.preview = new Map(editor.selection.map((one) => [one, moved(one, step)]));
      },
      drop: () => this.#keepPreview(),
    };
  }

  /**
   * @param {Grip} grip
   * @returns {Gesture}
   */
  #reshaping({ shape, index, at, isNew }) {
    const editor = this.#editor;
    const points = [...shape.points.slice(0, index), rounded(at), ...shape.points.slice(index)];
    const start = isNew ? { ...shape, points } : shape;
    return {
      click: () => isNew && editor.replace(new Map([[shape, start]])),
      drag: (to) => {
        this.#pointer = to;
        editor.preview = new Map([[shape, withHandleAt(start, index, editor.view.clamped(to))]]);
      },
      drop: () => this.#keepPreview(),
    };
  }

  #keepPreview() {
    const editor = this.#editor;
    const { preview } = editor;
    editor.preview = new Map();
    if (preview.size > 0) editor.replace(preview);
  }

  back() {
    const grip = this.#grip;
    const fewest = grip && !grip.isNew && FEWEST_VERTICES.get(grip.shape.type);
    if (!grip || !fewest) return;
    const { shape, index } = grip;
    if (shape.points.length <= fewest) return notify(`A ${shape.type} needs at least ${fewest} vertices.`);
    this.#editor.replace(new Map([[shape, { ...shape, points: shape.points.filter((_, other) => other !== index) }]]));
  }

  finish() {}

  cancel() {
    this.#editor.preview = new Map();
  }

  putAside() {
    this.cancel();
    return () => {};
  }

  /** @param {import("./painter.js").Painter} painter */
  paint(painter) {
    const editor = this.#editor;
    if (editor.hidesShapes) return;
    for (const shape of editor.selection) {
      for (const point of handlesOf(editor.asShown(shape))) painter.dot(point, 3.5, "#fff");
    }
    const grip = editor.preview.size === 0 && this.#grip;
    if (grip) painter.dot(grip.at, grip.isNew ? 4.5 : 6.5, colourOf(grip.shape.label), "#fff");
  }
}
