import { Backdrop } from "./backdrop.js";
import { byId, setText, typed } from "./dom.js";
import { Painter } from "./painter.js";
import { distance, objectsOf } from "./shapes.js";

/** @typedef {import("./shapes.js").Point} Point */
/**
 * What follows a press, in the picture's points.
 * @typedef {object} Gesture
 * @property {() => void} [click] The pointer was let go where it was pressed.
 * @property {(to: Point) => void} [drag] Without it, dragging pans.
 * @property {() => void} [drop]
 */
/**
 * @typedef {object} Tool
 * @property {string} hint
 * @property {string} cursor
 * @property {boolean} hasDraft Whether there is an unfinished object.
 * @property {boolean} canFinish
 * @property {(at: Point, event: PointerEvent) => Gesture} press
 * @property {(at: Point | null) => void} hover
 * @property {(painter: Painter) => void} paint
 * @property {() => void} finish
 * @property {() => void} back Removes a click or a vertex.
 * @property {() => void} cancel
 * @property {() => () => void} putAside Cancels, and returns what brings the unfinished object back.
 */

/** In screen pixels. A hand moves a little while it clicks. */
const LEAST_DRAG = 4;

/** The picture and what is drawn over it. It zooms and pans, and hands the pointer to the editor's tool. */
export class Stage {
  #below = typed("backdrop", HTMLCanvasElement);
  #above = typed("overlay", HTMLCanvasElement);
  /** @type {Backdrop | null} */
  #backdrop = null;
  #isBackdropStale = true;
  #isPaintDue = false;
  #isSpaceDown = false;
  /** @type {{from: Point, origin: Point, gesture: Gesture, isDrag: boolean} | null} */
  #press = null;
  #editor;

  /** @param {import("./editor.js").Editor} editor */
  constructor(editor) {
    this.#editor = editor;
    new ResizeObserver(() => this.#resize()).observe(byId("stage"));
    const canvas = this.#above;
    canvas.addEventListener("pointerdown", (event) => this.#pressed(event));
    canvas.addEventListener("pointermove", (event) => this.#moved(event));
    canvas.addEventListener("pointerup", () => this.#released(true));
    canvas.addEventListener("pointercancel", () => this.#released(false));
    canvas.addEventListener("pointerleave", () => this.#hover(null));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => this.#wheeled(event), { passive: false });
    for (const type of /** @type {const} */ (["keydown", "keyup"])) {
      addEventListener(type, (event) => {
        if (event.key === " ") this.#holdSpace(type === "keydown" && event.target === document.body);
      });
    }
    addEventListener("blur", () => this.#holdSpace(false));
  }

  /**
   * @param {string} picture
   * @param {import("./api.js").Pixels | null} overview
   */
  show(picture, overview) {
    this.#backdrop?.close();
    this.#backdrop = overview && new Backdrop(picture, overview, () => this.viewChanged());
    this.#press = null;
    this.#editor.view.picture = overview ?? { width: 1, height: 1 };
    this.#editor.view.fit();
    this.viewChanged();
  }

  /** A shape that is changed while it is being dragged would come back as a second one when it is dropped. */
  abandonEdit() {
    const { tool, tools } = this.#editor;
    if (!this.#press || tool !== tools.edit) return;
    this.#press = null;
    tool.cancel();
    this.repaint();
  }

  viewChanged() {
    this.#isBackdropStale = true;
    this.repaint();
  }

  repaint() {
    if (!this.#isPaintDue) requestAnimationFrame(() => this.#paint());
    this.#isPaintDue = true;
  }

  #resize() {
    const { view } = this.#editor;
    view.stage = { width: this.#above.clientWidth, height: this.#above.clientHeight };
    for (const canvas of [this.#below, this.#above]) {
      canvas.width = Math.round(view.stage.width * devicePixelRatio);
      canvas.height = Math.round(view.stage.height * devicePixelRatio);
    }
    if (view.isFitted) view.fit();
    this.#isBackdropStale = true;
    this.#paint();
  }

  /** @param {HTMLCanvasElement} canvas */
  #cleared(canvas) {
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const { width, height } = this.#editor.view.stage;
    context.setTransform(canvas.width / width, 0, 0, canvas.height / height, 0, 0);
    context.clearRect(0, 0, width, height);
    return context;
  }

  #paint() {
    this.#isPaintDue = false;
    const editor = this.#editor;
    if (this.#isBackdropStale) {
      const context = this.#cleared(this.#below);
      this.#backdrop?.paint(context, editor.view);
      setText(byId("zoom"), this.#backdrop ? `${Math.round(editor.view.scale * 100)}%` : "");
      this.#isBackdropStale = false;
    }
    const painter = new Painter(this.#cleared(this.#above), editor.view);
    if (!editor.sheet) return;
    const shapes = editor.hidesShapes ? [] : editor.sheet.shapes;
    for (const shape of shapes) {
      painter.shape(editor.asShown(shape), editor.selection.includes(shape), editor.hovered.includes(shape));
    }
    // Names go over a mask, but under the vertices that are being edited.
    const isEditing = editor.tool === editor.tools.edit;
    if (!isEditing) editor.tool.paint(painter);
    for (const parts of objectsOf(shapes)) painter.tag(parts.map((part) => editor.asShown(part)));
    if (isEditing) editor.tool.paint(painter);
    const isPanning = this.#press?.isDrag && !this.#press.gesture.drag;
    const pans = this.#isSpaceDown || !editor.canEdit;
    this.#above.style.cursor = isPanning ? "grabbing" : pans ? "grab" : editor.tool.cursor;
  }

  /** @param {boolean} isDown */
  #holdSpace(isDown) {
    this.#isSpaceDown = isDown;
    this.repaint();
  }

  /**
   * @param {MouseEvent} event
   * @returns {Point}
   */
  #placeOf(event) {
    const { left, top } = this.#above.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** @param {PointerEvent} event */
  #pressed(event) {
    if (this.#press || event.button > 2) return;
    // That settles a name that is being typed before the next object is begun.
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    const { view, tool, canEdit } = this.#editor;
    const from = this.#placeOf(event);
    const pans = event.button === 1 || this.#isSpaceDown || !canEdit;
    const gesture = pans ? {} : tool.press(view.toPicture(from), event);
    this.#press = { from, origin: view.origin, gesture, isDrag: false };
    this.#above.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  #moved(event) {
    const { view } = this.#editor;
    const at = this.#placeOf(event);
    const press = this.#press;
    if (!press) return this.#hover(view.toPicture(at));
    press.isDrag ||= distance(at, press.from) >= LEAST_DRAG;
    if (!press.isDrag) return;
    if (press.gesture.drag) {
      press.gesture.drag(view.toPicture(at));
      this.repaint();
    } else {
      view.moveTo([press.origin[0] + at[0] - press.from[0], press.origin[1] + at[1] - press.from[1]]);
      this.viewChanged();
    }
  }

  /** @param {boolean} mayBeClick */
  #released(mayBeClick) {
    const press = this.#press;
    this.#press = null;
    if (press?.isDrag) press.gesture.drop?.();
    else if (mayBeClick) press?.gesture.click?.();
    this.repaint();
  }

  /** @param {Point | null} at */
  #hover(at) {
    this.#editor.tool.hover(at);
  }

  /** @param {WheelEvent} event */
  #wheeled(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32);
    // A pinch on a touchpad comes as small turns with Ctrl.
    const turn = Math.max(-200, Math.min(200, event.ctrlKey ? 5 * pixels : pixels));
    this.#editor.view.zoom(Math.exp(-turn / 500), this.#placeOf(event));
    this.viewChanged();
  }
}
