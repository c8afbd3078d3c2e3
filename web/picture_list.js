import { nameOf } from "./api.js";
import { asOption, byId, make, plain, setText, typed } from "./dom.js";

/** @typedef {import("./api.js").PictureState} PictureState */

/** As in style.css. */
const ROW_HEIGHT = 32;
const SPARE_ROWS = 8;

/** The folder's pictures and their states. Only the rows in sight exist, so the folder's size costs nothing. */
export class PictureList {
  current = "";
  /** @type {Map<string, PictureState>} Those with a label file. */
  #states = new Map();
  #filter = "all";
  /** @type {string[]} */
  #shown = [];
  #scroller = byId("pictures");
  #search = typed("search", HTMLInputElement);
  #all;
  #open;

  /**
   * @param {string[]} pictures
   * @param {(picture: string) => void} open
   */
  constructor(pictures, open) {
    this.#all = pictures;
    this.#open = open;
    this.#scroller.addEventListener("scroll", () => this.#render());
    new ResizeObserver(() => this.#render()).observe(this.#scroller);
    this.#search.addEventListener("input", () => this.#sift());
    this.#search.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || this.#shown.length === 0) return;
      event.stopPropagation();
      this.#search.blur();
      open(this.#shown[0]);
    });
    for (const button of byId("filters").querySelectorAll("button")) {
      button.addEventListener("click", () => {
        this.#filter = button.value;
        this.#sift();
      });
    }
  }

  /** @param {[string, PictureState][]} states */
  setStates(states) {
    this.#states = new Map(states);
    this.#sift();
  }

  /**
   * @param {string} picture
   * @param {PictureState | undefined} state
   */
  setState(picture, state) {
    if (this.#states.get(picture) === state) return;
    if (state === undefined) this.#states.delete(picture);
    else this.#states.set(picture, state);
    this.#sift();
  }

  /** @param {string} picture */
  setCurrent(picture) {
    this.current = picture;
    const top = this.#shown.indexOf(picture) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.#scroller;
    if (top >= 0) this.#scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + 2 * ROW_HEIGHT - clientHeight));
    this.#render();
  }

  /**
   * The next picture that the list shows, or the one before. The current one need not be among them.
   * @param {1 | -1} direction
   * @returns {string | undefined}
   */
  neighbour(direction) {
    const here = this.#all.indexOf(this.current);
    const onward = direction > 0 ? this.#all.slice(here + 1) : this.#all.slice(0, here).reverse();
    return onward.find(this.#sieve());
  }

  /** @returns {string | undefined} */
  nextToDo() {
    const here = this.#all.indexOf(this.current);
    return [...this.#all.slice(here + 1), ...this.#all.slice(0, here)].find((picture) => !this.#states.has(picture));
  }

  /** @param {string} picture */
  #isDone(picture) {
    return this.#states.has(picture) && this.#states.get(picture) !== "unreadable";
  }

  /** @returns {(picture: string) => boolean} */
  #sieve() {
    const wanted = plain(this.#search.value.trim());
    return (picture) =>
      (this.#filter === "all" || this.#isDone(picture) === (this.#filter === "done")) &&
      (!wanted || plain(nameOf(picture)).includes(wanted));
  }

  #sift() {
    this.#shown = this.#all.filter(this.#sieve());
    for (const button of byId("filters").querySelectorAll("button")) {
      button.setAttribute("aria-pressed", String(button.value === this.#filter));
    }
    const value = this.#all.filter((picture) => this.#isDone(picture)).length;
    const max = this.#all.length;
    Object.assign(byId("progress"), { max, value });
    setText(byId("progress-text"), `${value.toLocaleString("en")} of ${max.toLocaleString("en")} labelled`);
    this.#render();
  }

  #render() {
    const rows = byId("picture-rows");
    rows.style.height = `${this.#shown.length * ROW_HEIGHT}px`;
    rows.style.paddingTop = "0"; // or it would keep a list that has shrunk scrolled past its end
    const first = Math.max(0, Math.floor(this.#scroller.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const count = Math.ceil(this.#scroller.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    rows.style.paddingTop = `${first * ROW_HEIGHT}px`;
    rows.replaceChildren(...this.#shown.slice(first, first + count).map((picture) => this.#row(picture)));
  }

  /** @param {string} picture */
  #row(picture) {
    const state = this.#states.get(picture);
    const kind = this.#isDone(picture) ? "done" : state ?? "";
    const name = make("span", "name", make("bdi", "", nameOf(picture)));
    const count = make("span", "count", typeof state === "number" ? String(state) : "");
    const row = make("div", `picture ${kind}`, make("i", ""), name, count);
    row.title = nameOf(picture) + (kind === "unreadable" ? ": its label file cannot be read" : "");
    row.addEventListener("pointerdown", (event) => event.button === 0 && this.#open(picture));
    return asOption(row, picture === this.current);
  }
}
