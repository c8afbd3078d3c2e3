import { messageOf, notify } from "./dom.js";
import { Namer } from "./namer.js";
import { asOneObject, boxAroundShapes, moved, objectsOf } from "./shapes.js";
import { PolygonTool, RectangleTool } from "./tool_draw.js";
import { EditTool } from "./tool_edit.js";
import { OutlineTool } from "./tool_outline.js";
import { View } from "./view.js";

/** @typedef {import("./shapes.js").Shape} Shape */
/** @typedef {import("./shapes.js").Point} Point */
/** @typedef {import("./shapes.js").Box} Box */
/** @typedef {import("./sheet.js").Sheet} Sheet */

/** The open picture, what is selected in it, and the edits that keys and tools share. */
export class Editor {
  view = new View();
  namer = new Namer(this.view);
  /** @type {Sheet | null} */
  sheet = null;
  /** Another picture is on its way. */
  isOpening = false;
  /** @type {import("./api.js").Readiness} */
  readiness = { state: "ready", problem: "" };
  /** @type {Shape[]} */
  hovered = [];
  /**
   * How shapes look while they are dragged.
   * @type {Map<Shape, Shape>}
   */
  preview = new Map();
  hidesShapes = false;
  masksAsRectangles = false;
  /** Finished objects whose outlines have not come yet. */
  objectsOnTheirWay = 0;
  /** @type {Shape[]} */
  #selection = [];
  /** @type {WeakMap<Sheet, (() => void)[]>} Unfinished objects wait for their picture, since D lies beside F. */
  #drafts = new WeakMap();

  /**
   * @param {() => void} changed Everything that shows may have changed.
   * @param {() => void} repaint Only what is drawn over the picture has.
   */
  constructor(changed, repaint) {
    this.changed = changed;
    this.repaint = repaint;
    this.tools = {
      outline: new OutlineTool(this),
      polygon: new PolygonTool(this),
      rectangle: new RectangleTool(this),
      edit: new EditTool(this),
    };
    /** @type {import("./stage.js").Tool} */
    this.tool = this.tools.outline;
  }

  get canEdit() {
    return this.sheet !== null && !this.sheet.problem && !this.isOpening;
  }

  /** @returns {Shape[]} */
  get selection() {
    return this.#selection.filter((shape) => this.sheet?.shapes.includes(shape));
  }

  /** @param {Shape[]} shapes */
  select(shapes) {
    this.#selection = shapes;
    this.changed();
  }

  /**
   * Adds them to the selection, or takes them out.
   * @param {Shape[]} shapes
   */
  toggle(shapes) {
    const others = this.selection.filter((shape) => !shapes.includes(shape));
    this.select(others.length < this.selection.length ? others : [...others, ...shapes]);
  }

  /** @param {Shape[]} shapes */
  highlight(shapes) {
    this.hovered = shapes;
    this.repaint();
  }

  /** @param {Shape} shape */
  asShown(shape) {
    return this.preview.get(shape) ?? shape;
  }

  /** @param {Sheet | null} sheet */
  open(sheet) {
    this.namer.close();
    const drafts = Object.values(this.tools).map((tool) => tool.putAside());
    if (this.sheet) this.#drafts.set(this.sheet, drafts);
    this.sheet = sheet;
    for (const bringBack of (sheet && this.#drafts.get(sheet)) ?? []) bringBack();
    this.select([]);
  }

  /** @param {import("./stage.js").Tool} tool */
  use(tool) {
    this.tool.hover(null);
    this.tool = tool;
    this.changed();
  }

  /**
   * Saves an object under the last name at once, and asks for its own. The user may type while its parts are awaited.
   * @param {Shape[] | Promise<Shape[]>} coming
   * @param {Box} near
   */
  async addObject(coming, near) {
    const { sheet, namer } = this;
    if (!sheet) return;
    const first = namer.lastName;
    const naming = namer.ask(first, near);
    ++this.objectsOnTheirWay;
    const drawn = await Promise.resolve(coming).catch((error) => void notify(messageOf(error), "failed"));
    --this.objectsOnTheirWay;
    if (!drawn?.length) return namer.close();

    const gesture = Symbol();
    const parts = asOneObject(drawn, first || "object", sheet.shapes);
    sheet.change({ shapes: [...sheet.shapes, ...parts] }, gesture);
    this.hidesShapes = false;
    this.select(parts);
    this.#relabel(sheet, parts, await naming, gesture);
  }

  async rename() {
    const { sheet, selection } = this;
    if (!sheet) return;
    const parts = objectsOf(sheet.shapes).filter((object) => object.some((part) => selection.includes(part))).flat();
    this.#relabel(sheet, parts, await this.namer.ask(parts[0].label, boxAroundShapes(parts)));
  }

  /**
   * @param {Sheet} sheet
   * @param {Shape[]} parts
   * @param {string | null} label
   * @param {unknown} [gesture]
   */
  #relabel(sheet, parts, label, gesture) {
    if (label === null || parts.every((part) => part.label === label)) return;
    this.replace(new Map(parts.map((part) => [part, { ...part, label }])), gesture, sheet);
  }

  /**
   * @param {Map<Shape, Shape>} successors
   * @param {unknown} [gesture]
   * @param {Sheet | null} sheet
   */
  replace(successors, gesture, sheet = this.sheet) {
    this.#selection = this.#selection.map((shape) => successors.get(shape) ?? shape);
    sheet?.replace(successors, gesture);
  }

  /** @param {Shape[]} shapes */
  remove(shapes) {
    this.sheet?.change({ shapes: this.sheet.shapes.filter((shape) => !shapes.includes(shape)) });
  }

  /**
   * As much of a step as keeps the selection in the picture.
   * @param {Point} step
   * @returns {Point}
   */
  limited([across, down]) {
    const [x1, y1, x2, y2] = boxAroundShapes(this.selection);
    const { width, height } = this.view.picture;
    return [
      Math.max(Math.min(0, -x1), Math.min(Math.max(0, width - x2), across)),
      Math.max(Math.min(0, -y1), Math.min(Math.max(0, height - y2), down)),
    ];
  }

  /** @param {Point} step */
  nudge(step) {
    const allowed = this.limited(step);
    this.replace(new Map(this.selection.map((shape) => [shape, moved(shape, allowed)])));
  }

  duplicate() {
    if (!this.sheet) return;
    const step = this.limited([12 / this.view.scale, 12 / this.view.scale]);
    const shapes = [...this.sheet.shapes];
    for (const parts of objectsOf(this.selection)) {
      shapes.push(...asOneObject(parts.map((part) => moved(part, step)), parts[0].label, shapes));
    }
    this.#selection = shapes.slice(this.sheet.shapes.length);
    this.sheet.change({ shapes });
  }

  /** Parts keep their labels, as in AnyLabeling, where a group may also tie a point to a box. */
  group() {
    const { selection } = this;
    const [{ group }] = asOneObject(selection, "", this.sheet?.shapes ?? []);
    this.replace(new Map(selection.map((shape) => [shape, { ...shape, group }])));
  }

  ungroup() {
    const groups = this.selection.map((shape) => shape.group);
    const parts = this.sheet?.shapes.filter((shape) => shape.group !== null && groups.includes(shape.group)) ?? [];
    this.replace(new Map(parts.map((part) => [part, { ...part, group: null }])));
  }
}
