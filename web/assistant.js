import * as api from "./api.js";
import { counted, messageOf, notify } from "./dom.js";
import { asOneObject, boxAround, boxAroundShapes, newShape, objectsOf, overlap } from "./shapes.js";

/** @typedef {import("./sheet.js").Sheet} Sheet */

/** A find that overlaps an object of its label by more than this is that object. */
const SAME_OBJECT = 0.8;

/** The work that the models do on the whole picture. Each result goes to the picture that it was asked for. */
export class Assistant {
  /** @type {Set<"detect" | "caption">} */
  running = new Set();
  #watch = Symbol();
  #editor;

  /** @param {import("./editor.js").Editor} editor */
  constructor(editor) {
    this.#editor = editor;
  }

  /** Has the open picture encoded, and follows that until it is done or another picture is open. */
  async prepare() {
    const editor = this.#editor;
    const { sheet } = editor;
    const watch = (this.#watch = Symbol());
    for (let wait = false; sheet; wait = true) {
      /** @type {api.Readiness} */
      const readiness = await api.prepare(sheet.picture, wait).catch((error) => ({
        state: /** @type {const} */ ("failed"),
        problem: messageOf(error),
      }));
      if (watch !== this.#watch) return;
      editor.readiness = readiness;
      editor.changed();
      if (readiness.state === "ready") return editor.tools.outline.follow();
      if (readiness.state === "failed") return;
    }
  }

  detect() {
    const { masksAsRectangles, readiness, namer } = this.#editor;
    return this.#run("detect", async (sheet) => {
      const found = await api.detect(sheet.picture, !masksAsRectangles && readiness.state !== "failed");
      const earlier = objectsOf(sheet.shapes);
      const shapes = [...sheet.shapes];
      let added = 0;
      for (const { label, score, box, parts } of found) {
        const drawn = parts.length > 0 ? parts.map((part) => newShape("polygon", part)) : [newShape("rectangle", box)];
        const places = [boxAround(box), boxAroundShapes(drawn)];
        const namesakes = earlier.filter((object) => object[0].label === label).map(boxAroundShapes);
        if (namesakes.some((there) => places.some((place) => overlap(there, place) > SAME_OBJECT))) continue;
        const rest = JSON.stringify({ score });
        shapes.push(...asOneObject(drawn.map((shape) => ({ ...shape, rest })), label, shapes));
        ++added;
      }
      if (added > 0) sheet.change({ shapes });
      namer.learn(found.map(({ label }) => label));
      const nothing = found.length > 0 ? "nothing new" : "nothing";
      notify(`The detector found ${added > 0 ? counted(added, "object") : nothing} in ${api.nameOf(sheet.picture)}.`);
    });
  }

  caption() {
    return this.#run("caption", async (sheet) => {
      const before = sheet.labels.caption;
      const suggestion = await api.caption(sheet.picture);
      // What was typed meanwhile stays.
      const { caption } = sheet.labels;
      sheet.change({ caption: caption === before ? suggestion : `${caption}\n${suggestion}` });
    });
  }

  /**
   * @param {"detect" | "caption"} job
   * @param {(sheet: Sheet) => Promise<void>} work
   */
  async #run(job, work) {
    const editor = this.#editor;
    if (!editor.sheet) return;
    this.running.add(job);
    editor.changed();
    await work(editor.sheet).catch((error) => notify(messageOf(error), "failed"));
    this.running.delete(job);
    editor.changed();
  }
}
