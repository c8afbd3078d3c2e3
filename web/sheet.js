import * as api from "./api.js";
import { messageOf, notify } from "./dom.js";
import { areAlike, merge, recognised, sharedChanges } from "./merge.js";

/** @typedef {import("./shapes.js").Labels} Labels */
/** @typedef {import("./shapes.js").Shape} Shape */

const MOST_UNDO_STEPS = 200;

/**
 * The picture may have been resized since a sheet was opened, and a sheet saves in pixels of its own size.
 * @param {api.Size} size
 * @param {Labels & api.Size} labels
 * @returns {Shape[]}
 */
function shapesAt(size, { shapes, width, height }) {
  if (!width || !height) return shapes;
  const [across, down] = [size.width / width, size.height / height];
  return shapes.map((shape) => ({ ...shape, points: shape.points.map(([x, y]) => [x * across, y * down]) }));
}

/** One picture's labels, with their history, kept in step with its label file. */
export class Sheet {
  /** @type {Labels[]} */
  #past = [];
  /** @type {Labels[]} */
  #future = [];
  /** @type {unknown} */
  #lastGesture = null;
  /** What the file held at `#version`. */
  #saved;
  #version;
  #mustWrite = false;
  /**
   * A save that got no answer, and so may or may not be in the file. It is sent again before anything newer.
   * @type {Labels | null}
   */
  #unanswered = null;
  /** @type {Promise<void> | null} */
  #syncing = null;
  #changed;

  /** Why the last save or look at the file failed. */
  trouble = "";

  /**
   * @param {string} picture
   * @param {api.Size} size
   * @param {api.Stored} stored
   * @param {(sheet: Sheet) => void} changed
   */
  constructor(picture, { width, height }, stored, changed) {
    this.picture = picture;
    this.size = { width, height };
    this.file = stored.file;
    /** Why the file cannot be read. Nothing is changed or saved meanwhile. */
    this.problem = stored.problem;
    /** Follows the picture's own file. */
    this.stamp = stored.stamp;
    /** @type {Labels} */
    this.labels = { shapes: stored.labels?.shapes ?? [], caption: stored.labels?.caption ?? "" };
    this.#saved = this.labels;
    this.#version = stored.version;
    this.#changed = changed;
  }

  get shapes() {
    return this.labels.shapes;
  }
  get hasFile() {
    return this.#version !== "";
  }
  get isSaved() {
    return this.labels === this.#saved && !this.#mustWrite && !this.#unanswered;
  }
  get canUndo() {
    return this.#past.length > 0 && !this.problem;
  }
  get canRedo() {
    return this.#future.length > 0 && !this.problem;
  }

  /**
   * @param {Partial<Labels>} change
   * @param {unknown} [gesture] Changes in a row with the same one are undone together.
   */
  change(change, gesture) {
    if (!gesture || gesture !== this.#lastGesture) this.#past.push(this.labels);
    if (this.#past.length > MOST_UNDO_STEPS) this.#past.shift();
    this.#future = [];
    this.#show({ ...this.labels, ...change }, gesture);
  }

  /**
   * Puts each new shape in its old one's place, or at the end if that has gone meanwhile.
   * @param {Map<Shape, Shape>} successors
   * @param {unknown} [gesture]
   */
  replace(successors, gesture) {
    const orphans = [...successors].filter(([old]) => !this.shapes.includes(old)).map(([, shape]) => shape);
    this.change({ shapes: [...this.shapes.map((shape) => successors.get(shape) ?? shape), ...orphans] }, gesture);
  }

  undo() {
    this.#step(this.#past, this.#future);
  }

  redo() {
    this.#step(this.#future, this.#past);
  }

  /** Writes the file even if nothing has changed, which marks a picture with no objects as done. */
  save() {
    this.#mustWrite = true;
    this.#show(this.labels);
  }

  /** Saves what is unsaved, or else looks for a change on the disk. It never rejects. */
  sync() {
    this.#syncing ??= this.#exchange().finally(() => this.#changed(this));
    return this.#syncing;
  }

  /**
   * @param {Labels[]} from
   * @param {Labels[]} to
   */
  #step(from, to) {
    const labels = from.pop();
    if (!labels) return;
    to.push(this.labels);
    this.#show(labels);
  }

  /**
   * @param {Labels} labels
   * @param {unknown} [gesture]
   */
  #show(labels, gesture) {
    this.labels = labels;
    this.#lastGesture = gesture;
    this.#changed(this);
    this.sync();
  }

  async #exchange() {
    try {
      if (this.isSaved || this.problem) await this.#pull();
      while (!this.isSaved && !this.problem) await this.#push();
      this.trouble = "";
    } catch (error) {
      this.trouble = messageOf(error);
    }
    this.#syncing = null;
  }

  async #push() {
    const sent = this.#unanswered ?? this.labels;
    try {
      this.#version = await api.saveLabels(this.picture, this.#version, { ...sent, ...this.size });
      this.#saved = sent;
      this.#mustWrite = false;
      this.#unanswered = null;
    } catch (error) {
      const status = error instanceof api.Refusal ? error.status : 0;
      if (status === 0 || status >= 500) this.#unanswered = sent;
      if (status !== 409) throw error;
      await this.#pull();
    }
  }

  async #pull() {
    const { file, version, problem, stamp, labels } = await api.readLabels(this.picture, this.#version);
    Object.assign(this, { file, problem, stamp });
    if (problem) return;
    const sent = this.#unanswered;
    this.#unanswered = null;
    if (!labels) return;
    const theirs = { shapes: recognised(shapesAt(this.size, labels), this.shapes), caption: labels.caption };
    this.#version = version;
    // What arrived of an unanswered save is not someone else's change.
    if (sent) this.#saved = sharedChanges(this.#saved, sent, theirs);
    const base = this.#saved;
    if (areAlike(base, theirs)) return;

    // The history takes their change too, so that undoing one's own work does not undo theirs.
    this.#past = this.#past.map((state) => merge(base, state, theirs));
    this.#future = this.#future.map((state) => merge(base, state, theirs));
    const merged = merge(base, this.labels, theirs);
    if (!areAlike(merged, this.labels)) notify(`${file} was changed elsewhere. Those changes have been taken in.`);
    this.#saved = theirs;
    this.labels = areAlike(merged, theirs) ? theirs : merged;
  }
}
