import * as api from "./api.js";
import { Assistant } from "./assistant.js";
import { overviewOf } from "./backdrop.js";
import { commandsOf } from "./commands.js";
import { Controls } from "./controls.js";
import { byId, messageOf, setText, typed } from "./dom.js";
import { Editor } from "./editor.js";
import { setUpExports } from "./export_dialog.js";
import { ObjectList } from "./object_list.js";
import { PictureList } from "./picture_list.js";
import { objectsOf } from "./shapes.js";
import { Sheet } from "./sheet.js";
import { Stage } from "./stage.js";
import { renderStatus } from "./status.js";

/** How often the open picture's files are looked at, and a failed save is tried again. */
const SYNC_EVERY_MS = 2000;
/** So many pictures keep their undo history. */
const SHEETS_KEPT = 50;

/** The page: it opens pictures, and keeps its parts in step. */
export class App {
  /** @type {Editor} */
  editor = new Editor(() => this.#changed(), () => this.stage.repaint());
  stage = new Stage(this.editor);
  assistant = new Assistant(this.editor);
  #objects = new ObjectList(this.editor);
  #caption = typed("caption", HTMLTextAreaElement);
  /** @type {Map<string, Sheet>} The latest last. */
  #sheets = new Map();
  /** @type {Set<Sheet>} Those that have changed since the last survey began, and know better than it. */
  #touched = new Set();
  /** That of the picture on the stage. */
  #stamp = "";
  #isRenderDue = false;
  #controls;

  /**
   * @param {Awaited<ReturnType<typeof api.listFolder>>} listing
   * @param {string[]} labelled
   */
  constructor({ folder, classes, pictures }, labelled) {
    this.pictures = new PictureList(pictures, (picture) => this.open(picture));
    this.#controls = new Controls(commandsOf(this), () => this.stage.abandonEdit());
    this.editor.namer.learn(classes);

    const folderName = api.nameOf(folder).split("/").pop() || "labels";
    Object.assign(byId("folder"), { textContent: folderName, title: api.nameOf(folder) });
    document.title = `${folderName} · pliant`;
    setUpExports(folderName, async () => {
      await Promise.all(this.unsaved.map((sheet) => sheet.sync()));
      return this.unsaved.length === 0;
    });
    this.#listen();

    const openFromAddress = () => this.open(pictures.find((key) => `#${key}` === location.hash) ?? pictures[0]);
    addEventListener("hashchange", openFromAddress);
    this.pictures.setStates(labelled.map((picture) => [picture, "unread"]));
    openFromAddress().then(() => this.#survey());
  }

  get unsaved() {
    return [...this.#sheets.values()].filter((sheet) => !sheet.isSaved);
  }

  /**
   * Of the pictures that are asked for while one is loading, only the last is loaded.
   * @param {string} picture
   */
  async open(picture) {
    const { editor, pictures } = this;
    pictures.setCurrent(picture);
    if (editor.isOpening) return;
    editor.isOpening = true;
    this.#changed();
    for (let loaded = ""; loaded !== pictures.current; ) {
      loaded = pictures.current;
      const outcome = await this.#load(loaded).catch(messageOf);
      if (loaded === pictures.current) this.#show(loaded, outcome);
    }
    editor.isOpening = false;
    this.#changed();
    const next = pictures.neighbour(1);
    if (next) overviewOf(next);
  }

  /** @param {string} picture */
  async #load(picture) {
    const [stored, kept] = await Promise.all([api.readLabels(picture), overviewOf(picture)]);
    const overview = kept.stamp === stored.stamp ? kept : await overviewOf(picture, true);
    const earlier = this.#sheets.get(picture);
    await earlier?.sync();
    if (earlier?.size.width === overview.width && earlier.size.height === overview.height) {
      return { sheet: earlier, overview };
    }
    // A sheet's shapes and history are in pixels of its own size, so a picture that was resized gets a new one.
    if (earlier && !earlier.isSaved) throw new Error("The picture has a new size. Open it again once it is saved.");
    const latest = earlier ? await api.readLabels(picture) : stored;
    return { sheet: new Sheet(picture, overview, latest, (changed) => this.#sheetChanged(changed)), overview };
  }

  /**
   * @param {string} picture
   * @param {{sheet: Sheet, overview: api.Pixels} | string} outcome The picture, or why it cannot be shown.
   */
  #show(picture, outcome) {
    const { sheet, overview } = typeof outcome === "string" ? { sheet: null, overview: null } : outcome;
    history.replaceState(null, "", `#${picture}`);
    setText(byId("picture-name"), api.nameOf(picture));
    setText(byId("picture-size"), overview ? `${overview.width} × ${overview.height}` : "");
    Object.assign(byId("no-picture"), { hidden: sheet !== null, textContent: sheet ? "" : outcome });
    this.#stamp = overview?.stamp ?? "";
    this.editor.open(sheet);
    this.stage.show(picture, overview);
    this.assistant.prepare();
    if (!sheet) return;
    this.editor.namer.learn(sheet.shapes.map(({ label }) => label));
    this.#sheetChanged(sheet);
    for (const old of [...this.#sheets.values()].slice(0, -SHEETS_KEPT)) {
      if (old.isSaved) this.#sheets.delete(old.picture);
    }
  }

  #listen() {
    const { editor } = this;
    let typing = Symbol();
    this.#caption.addEventListener("focus", () => (typing = Symbol()));
    this.#caption.addEventListener("input", () => editor.sheet?.change({ caption: this.#caption.value }, typing));
    const asBoxes = typed("as-boxes", HTMLInputElement);
    editor.masksAsRectangles = asBoxes.checked;
    asBoxes.addEventListener("change", () => (editor.masksAsRectangles = asBoxes.checked));

    setInterval(() => this.#sync(), SYNC_EVERY_MS);
    addEventListener("focus", () => this.#sync().then(() => this.#survey()));
    addEventListener("beforeunload", (event) => {
      if (this.unsaved.length > 0 || editor.objectsOnTheirWay > 0) event.preventDefault();
    });
  }

  async #sync() {
    for (const sheet of this.unsaved) sheet.sync();
    const { sheet } = this.editor;
    if (!sheet || document.hidden) return;
    const hadTrouble = sheet.trouble !== "";
    await sheet.sync();
    if (sheet !== this.editor.sheet || this.editor.isOpening) return;
    if (sheet.stamp !== this.#stamp) this.open(sheet.picture);
    else if (hadTrouble && !sheet.trouble) this.assistant.prepare();
  }

  async #survey() {
    // If the server has gone, the open sheet says so.
    const touched = (this.#touched = new Set());
    const survey = await api.survey().catch(() => null);
    if (!survey || touched !== this.#touched) return;
    this.pictures.setStates(survey.states);
    this.editor.namer.learn(survey.labels.sort((a, b) => b[1] - a[1]).map(([label]) => label));
    for (const sheet of [...touched]) this.#sheetChanged(sheet);
  }

  /** @param {Sheet} sheet */
  #sheetChanged(sheet) {
    this.#touched.add(sheet);
    this.#sheets.delete(sheet.picture);
    this.#sheets.set(sheet.picture, sheet);
    const count = sheet.hasFile ? objectsOf(sheet.shapes).length : undefined;
    this.pictures.setState(sheet.picture, sheet.problem ? "unreadable" : count);
    this.#changed();
  }

  /** Changes that come together are shown once. */
  #changed() {
    if (this.#isRenderDue) return;
    this.#isRenderDue = true;
    queueMicrotask(() => this.#render());
  }

  #render() {
    this.#isRenderDue = false;
    const { sheet, canEdit, isOpening } = this.editor;
    const caption = sheet?.labels.caption ?? "";
    if (this.#caption.value !== caption) this.#caption.value = caption;
    this.#caption.readOnly = !canEdit;
    byId("stage").classList.toggle("opening", isOpening);
    this.#objects.render();
    this.#controls.render();
    renderStatus(this);
    this.stage.repaint();
  }
}

Promise.all([api.listFolder(), api.glance()]).then(
  ([listing, labelled]) => new App(listing, labelled),
  (error) => Object.assign(byId("no-picture"), { hidden: false, textContent: messageOf(error) }),
);
