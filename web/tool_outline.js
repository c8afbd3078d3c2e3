import * as api from "./api.js";
import { messageOf, notify } from "./dom.js";
import { ACCENT } from "./painter.js";
import { areaOf, boxAround, cornersOf, distance, newShape, rectangleOf, rounded } from "./shapes.js";

/** @typedef {import("./shapes.js").Point} Point */

/** Clicks and a box, from which the model outlines an object. */
export class OutlineTool {
  cursor = "crosshair";
  /** Whether a plain click includes. */
  includes = true;
  /**
   * The object's prompts so far. The last one counts.
   * @type {api.Prompt[]}
   */
  #steps = [];
  /** @type {{prompt: api.Prompt, parts: Point[][]} | null} */
  #answer = null;
  /** @type {api.Prompt[] | null} The steps that a request is out for. */
  #asking = null;
  #editor;

  /** @param {import("./editor.js").Editor} editor */
  constructor(editor) {
    this.#editor = editor;
  }

  /** @returns {api.Prompt | undefined} */
  get #prompt() {
    return this.#steps[this.#steps.length - 1];
  }
  get hasDraft() {
    return this.#steps.length > 0;
  }
  get canFinish() {
    const foundNothing = this.#answer?.prompt === this.#prompt && this.#answer?.parts.length === 0;
    return this.hasDraft && this.#editor.readiness.state === "ready" && !foundNothing;
  }
  get hint() {
    if (!this.hasDraft) return "Click on an object, or drag a box around it.";
    if (this.#answer?.parts.length === 0) return "The model sees nothing there. Add a click, or drag a box.";
    return this.includes ? "Click to add to it, or right-click to take away." : "Click on what is not part of it.";
  }

  /**
   * @param {Point} at
   * @param {PointerEvent} event
   * @returns {import("./stage.js").Gesture}
   */
  press(at, event) {
    const { view } = this.#editor;
    const from = rounded(view.clamped(at));
    const before = this.#prompt ?? { box: null, clicks: [] };
    const steps = this.#steps;
    const place = steps.length;
    /** @param {api.Prompt} prompt */
    const step = (prompt) => {
      if (steps !== this.#steps) return;
      steps.splice(place, 1, prompt);
      this.#editor.select([]);
      this.follow();
    };
    const inside = this.includes && event.button === 0 && !event.shiftKey && !event.altKey;
    const click = () => {
      const isOnPicture = distance(at, from) * view.scale < 4;
      if (isOnPicture) step({ ...before, clicks: [...before.clicks, [from[0], from[1], inside ? 1 : 0]] });
    };
    /** @param {Point} to */
    const drag = (to) => {
      const box = boxAround([from, rounded(view.clamped(to))]);
      if (areaOf(box) > 0) step({ ...before, box });
    };
    return event.button === 0 ? { click, drag } : { click };
  }

  /** Asks for the latest prompt's mask. One request is out at a time, so a dragged box never builds up a queue. */
  async follow() {
    const editor = this.#editor;
    const steps = this.#steps;
    if (this.#asking === steps || editor.readiness.state !== "ready" || !editor.sheet) return;
    const { picture } = editor.sheet;
    this.#asking = steps;
    try {
      for (let prompt; steps === this.#steps && (prompt = this.#prompt) && prompt !== this.#answer?.prompt; ) {
        const parts = await api.outline(picture, prompt);
        if (steps === this.#steps) this.#answer = { prompt, parts };
        editor.changed();
      }
    } catch (error) {
      notify(messageOf(error), "failed");
    }
    if (this.#asking === steps) this.#asking = null;
  }

  finish() {
    const editor = this.#editor;
    const prompt = this.#prompt;
    if (!prompt || !editor.sheet) return;
    const { masksAsRectangles } = editor;
    const known = this.#answer?.parts ?? [];
    const parts = this.#answer?.prompt === prompt ? Promise.resolve(known) : api.outline(editor.sheet.picture, prompt);
    const shapes = parts.then((found) => {
      if (found.length === 0) throw new Error("The model sees nothing there.");
      if (masksAsRectangles) return [rectangleOf(boxAround(found.flat()))];
      return found.map((part) => newShape("polygon", part));
    });
    /** @type {Point[]} */
    const clicks = prompt.clicks.map(([x, y]) => [x, y]);
    editor.addObject(shapes, prompt.box ?? boxAround([...known.flat(), ...clicks]));
    this.includes = true;
    this.cancel();
  }

  back() {
    this.#steps.pop();
    if (!this.hasDraft) return this.cancel();
    this.#editor.changed();
    this.follow();
  }

  cancel() {
    this.#steps = [];
    this.#answer = null;
    this.#editor.changed();
  }

  putAside() {
    const [steps, answer] = [[...this.#steps], this.#answer];
    this.cancel();
    return () => void ([this.#steps, this.#answer] = [steps, answer]);
  }

  hover() {}

  /** @param {import("./painter.js").Painter} painter */
  paint(painter) {
    const prompt = this.#prompt;
    if (!prompt) return;
    for (const part of this.#answer?.parts ?? []) {
      painter.path(part, { colour: ACCENT, line: "#ccfbf1", opacity: 0.4 });
    }
    if (prompt.box) painter.path(cornersOf(prompt.box), { colour: "#fff", width: 1.5, dashed: true });
    for (const [x, y, inside] of prompt.clicks) painter.click([x, y], inside === 1);
  }
}
