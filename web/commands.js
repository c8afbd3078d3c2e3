// Every command, with its keys. The buttons, the keyboard and the help all read this table.

import { byId, notify, typed } from "./dom.js";

/**
 * @typedef {object} Command
 * @property {string} title
 * @property {string[]} keys
 * @property {string} [id] The `data-command` of its buttons.
 * @property {(event?: KeyboardEvent) => unknown} [run] None for what is done with the pointer.
 * @property {() => boolean} [can]
 * @property {() => boolean} [isOn]
 * @property {boolean} [repeats] While its key is held.
 */

/** @type {Record<string, import("./shapes.js").Point>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * @param {import("./main.js").App} app
 * @returns {Record<string, Command[]>} By the heading that they have in the help.
 */
export function commandsOf(app) {
  const { editor, stage, pictures, assistant } = app;
  const { outline, polygon, rectangle, edit } = editor.tools;
  const canEdit = () => editor.canEdit;
  const hasSelection = () => editor.canEdit && editor.selection.length > 0;

  /** @param {import("./stage.js").Tool} tool */
  const using = (tool) => ({ run: () => editor.use(tool), isOn: () => editor.tool === tool });
  /** @param {boolean} includes */
  const clicking = (includes) => ({
    run: () => editor.use(Object.assign(outline, { includes })),
    isOn: () => editor.tool === outline && outline.includes === includes,
  });
  /** @param {"detect" | "caption"} job */
  const asking = (job) => ({
    id: job,
    run: () => assistant[job](),
    can: () => canEdit() && !assistant.running.has(job),
  });
  /** @param {() => void} change */
  const viewing = (change) => () => {
    change();
    stage.viewChanged();
  };
  /**
   * @param {string | undefined} picture
   * @param {string} otherwise
   */
  const go = (picture, otherwise) => (picture ? app.open(picture) : notify(otherwise));
  /** @param {string} id */
  const showing = (id) => ({ id, run: () => typed(id, HTMLDialogElement).showModal() });

  return {
    "Outline with the model": [
      { id: "include", title: "Click to include", keys: ["Q"], ...clicking(true) },
      { id: "exclude", title: "Click to exclude", keys: ["E"], ...clicking(false) },
      { title: "Exclude once", keys: ["Right-click", "Shift+click"] },
      { title: "Box the object", keys: ["Drag"] },
      {
        id: "finish",
        title: "Finish and name it",
        keys: ["F", "Enter"],
        run: () => editor.tool.finish(),
        can: () => canEdit() && editor.tool.canFinish,
      },
      {
        id: "cancel",
        title: "Clear the clicks, or the selection",
        keys: ["Escape"],
        run: () => (editor.tool.hasDraft ? editor.tool.cancel() : editor.select([])),
      },
      { title: "Save masks as rectangles", keys: ["B"], run: () => byId("as-boxes").click() },
      { title: "Detect objects and outline them", keys: ["I"], ...asking("detect") },
      { title: "Suggest a caption", keys: ["C"], ...asking("caption") },
    ],
    "Draw by hand": [
      { id: "polygon", title: "Polygon", keys: ["P"], ...using(polygon) },
      { id: "rectangle", title: "Rectangle", keys: ["R"], ...using(rectangle) },
    ],
    Pictures: [
      { title: "Next", keys: ["D"], repeats: true, run: () => go(pictures.neighbour(1), "This is the last one.") },
      { title: "Previous", keys: ["A"], repeats: true, run: () => go(pictures.neighbour(-1), "This is the first one.") },
      { title: "Next without labels", keys: ["N"], run: () => go(pictures.nextToDo(), "No other is left to do.") },
      { title: "Mark as done, even with no objects", keys: ["Ctrl+S"], run: () => editor.sheet?.save(), can: canEdit },
      { title: "Export", keys: ["X"], ...showing("export") },
    ],
    Edit: [
      { id: "edit", title: "Select, move and reshape", keys: ["V", "Ctrl+J"], ...using(edit) },
      { title: "Rename", keys: ["Ctrl+E", "F2"], run: () => editor.rename(), can: hasSelection },
      { title: "Delete", keys: ["Delete"], run: () => editor.remove(editor.selection), can: hasSelection },
      { title: "Remove a vertex or the last click", keys: ["Backspace"], run: () => editor.tool.back(), can: canEdit },
      { title: "Duplicate", keys: ["Ctrl+D"], run: () => editor.duplicate(), can: hasSelection },
      { title: "Group", keys: ["G"], run: () => editor.group(), can: () => canEdit() && editor.selection.length > 1 },
      {
        title: "Ungroup",
        keys: ["U"],
        run: () => editor.ungroup(),
        can: () => canEdit() && editor.selection.some((shape) => shape.group !== null),
      },
      {
        title: "Move by a pixel",
        keys: Object.keys(ARROWS),
        repeats: true,
        run: (event) => event && editor.nudge(ARROWS[event.key]),
        can: hasSelection,
      },
      {
        id: "undo",
        title: "Undo",
        keys: ["Ctrl+Z"],
        repeats: true,
        run: () => (editor.tool.hasDraft ? editor.tool.back() : editor.sheet?.undo()),
        can: () => canEdit() && (editor.tool.hasDraft || Boolean(editor.sheet?.canUndo)),
      },
      {
        id: "redo",
        title: "Redo",
        keys: ["Ctrl+Shift+Z", "Ctrl+Y"],
        repeats: true,
        run: () => editor.sheet?.redo(),
        can: () => canEdit() && Boolean(editor.sheet?.canRedo),
      },
    ],
    View: [
      { title: "Zoom in", keys: ["Wheel", "+", "="], repeats: true, run: viewing(() => editor.view.zoom(1.25)) },
      { title: "Zoom out", keys: ["Wheel", "-"], repeats: true, run: viewing(() => editor.view.zoom(0.8)) },
      { title: "Pan", keys: ["Space+drag", "Middle-drag"] },
      { id: "fit", title: "Fit to the window", keys: ["0", "Ctrl+F"], run: viewing(() => editor.view.fit()) },
      { title: "Hide or show the shapes", keys: ["H"], run: viewing(() => (editor.hidesShapes = !editor.hidesShapes)) },
      { title: "Keys", keys: ["?"], ...showing("help") },
    ],
  };
}
