// The words around the picture: what to do next, what is being waited for, and what is wrong.

import { nameOf } from "./api.js";
import { byId, setText } from "./dom.js";

/** @typedef {import("./main.js").App} App */

/**
 * @param {App} app
 * @returns {string | undefined}
 */
function waitOf({ editor, assistant }) {
  if (assistant.running.has("detect")) return "Detecting objects. The first time, its model is downloaded.";
  if (assistant.running.has("caption")) return "Writing a caption. The first time, its model is downloaded.";
  if (editor.tool !== editor.tools.outline || !editor.sheet) return undefined;
  if (editor.readiness.state === "loading") return "Opening the model. The first time, it is downloaded.";
  return editor.readiness.state === "encoding" ? "Encoding the picture. You can click already." : undefined;
}

/** @param {App} app */
function warningsOf({ editor, unsaved }) {
  const { sheet, readiness } = editor;
  const warnings = unsaved.flatMap(({ picture, trouble, problem }) => {
    const cause = trouble || problem;
    return cause ? [`${nameOf(picture)} is not saved: ${cause}. Keep this page open, and it will try again.`] : [];
  });
  if (!sheet) return warnings;
  if (sheet.trouble && sheet.isSaved) warnings.push(sheet.trouble);
  if (sheet.problem) warnings.push(`${sheet.problem}. It is left as it is: mend or remove it to label this picture.`);
  if (readiness.state === "failed" && !sheet.trouble) {
    warnings.push(`Clicks cannot outline objects: ${readiness.problem}. You can still draw by hand, with P and R.`);
  }
  return warnings;
}

/** @param {App} app */
export function renderStatus(app) {
  const { editor, assistant, unsaved } = app;
  const { sheet, tool } = editor;

  const wait = waitOf(app);
  setText(byId("hint"), wait ?? (sheet && !sheet.problem ? tool.hint : ""));
  byId("hint").classList.toggle("busy", Boolean(wait));
  byId("detect").classList.toggle("busy", assistant.running.has("detect"));
  byId("suggest").classList.toggle("busy", assistant.running.has("caption"));
  byId("cancel").hidden = byId("finish").hidden = !tool.hasDraft;

  const warnings = warningsOf(app);
  setText(byId("banner"), warnings.join("\n"));
  byId("banner").hidden = warnings.length === 0;

  const hasFailed = unsaved.some(({ trouble, problem }) => trouble || problem);
  const isSaving = unsaved.length > 0 || editor.objectsOnTheirWay > 0;
  const atRest = sheet?.hasFile && !sheet.problem ? "Saved" : "";
  setText(byId("saving"), hasFailed ? "Not saved" : isSaving ? "Saving…" : atRest);
  byId("saving").classList.toggle("failed", hasFailed);
  byId("saving").title = sheet?.file ?? "";
}
