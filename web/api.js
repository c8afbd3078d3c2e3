// The server's routes, from src/serve/label/session.cpp. A picture goes by its key: its name, percent-encoded.

/** @typedef {import("./shapes.js").Labels} Labels */
/** @typedef {import("./shapes.js").Point} Point */
/** @typedef {import("./shapes.js").Box} Box */
/** @typedef {{width: number, height: number}} Size */
/** @typedef {{file: string, version: string, problem: string, stamp: string, labels: (Labels & Size) | null}} Stored */
/** @typedef {{box: Box | null, clicks: [x: number, y: number, inside: 0 | 1][]}} Prompt */
/** @typedef {{state: "loading" | "encoding" | "ready" | "failed", problem: string}} Readiness */
/** @typedef {Size & {bitmap: ImageBitmap, stamp: string}} Pixels */
/** @typedef {number | "unread" | "unreadable"} PictureState The number of objects in its label file. */

export class Refusal extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let folderKey = "";

/**
 * @param {string} method
 * @param {string} route
 * @param {Record<string, string>} query
 * @param {string} [body]
 */
async function call(method, route, query = {}, body) {
  const { picture, ...rest } = query;
  const subject = picture ? `folder=${folderKey}&picture=${picture}&` : "";
  const response = await fetch(`api/${route}?${subject}${new URLSearchParams(rest)}`, { method, body }).catch(() => {
    throw new Refusal(0, "pliant has stopped, or cannot be reached");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, answer.error);
}

/** @param {Parameters<typeof call>} request */
async function ask(...request) {
  return (await call(...request)).json();
}

/**
 * Bytes that are not UTF-8 show as U+FFFD.
 * @param {string} key
 */
export function nameOf(key) {
  if (!key.includes("%")) return key;
  const bytes = (key.match(/%..|./g) ?? []).map((one) => (one[1] ? parseInt(one.slice(1), 16) : one.charCodeAt(0)));
  return new TextDecoder().decode(new Uint8Array(bytes));
}

/** @returns {Promise<{folder: string, classes: string[], pictures: string[]}>} */
export async function listFolder() {
  const listing = await ask("GET", "folder");
  folderKey = listing.folder;
  return listing;
}

/**
 * The pictures that have a label file. In a large folder this comes well before the survey.
 * @returns {Promise<string[]>}
 */
export function glance() {
  return ask("GET", "glance");
}

/**
 * What those files hold, and how often each label is used.
 * @returns {Promise<{states: [string, PictureState][], labels: [string, number][]}>}
 */
export function survey() {
  return ask("GET", "survey");
}

/**
 * @param {string} picture
 * @param {number} side The longest that the answer may have.
 * @param {Box} [region]
 * @returns {Promise<Pixels>} Its width and height are those of the whole picture.
 */
export async function view(picture, side, region) {
  const response = await call("GET", "view", { picture, side: String(side), region: JSON.stringify(region ?? []) });
  return {
    bitmap: await createImageBitmap(await response.blob()),
    width: Number(response.headers.get("Picture-Width")),
    height: Number(response.headers.get("Picture-Height")),
    stamp: response.headers.get("Picture-Stamp") ?? "",
  };
}

/**
 * @param {string} picture
 * @param {string} [unless] The labels are left out if the file still has this version.
 * @returns {Promise<Stored>}
 */
export function readLabels(picture, unless) {
  return ask("GET", "labels", unless === undefined ? { picture } : { picture, unless });
}

/**
 * Refused with 409 unless the file still has `version`.
 * @param {string} picture
 * @param {string} version
 * @param {Labels & Size} labels
 * @returns {Promise<string>} The new version.
 */
export async function saveLabels(picture, version, labels) {
  return (await ask("PUT", "labels", { picture, version }, JSON.stringify(labels))).version;
}

/**
 * Has a picture encoded, and then the next ones.
 * @param {string} picture
 * @param {boolean} wait Answers when it is ready, or after half a second.
 * @returns {Promise<Readiness>}
 */
export function prepare(picture, wait) {
  return ask("POST", "prepare", wait ? { picture, wait: "" } : { picture });
}

/**
 * @param {string} picture
 * @param {Prompt} prompt
 * @returns {Promise<Point[][]>} The object's parts.
 */
export async function outline(picture, { box, clicks }) {
  const query = { picture, box: JSON.stringify(box ?? []), points: JSON.stringify(clicks) };
  return (await ask("POST", "outline", query)).parts;
}

/**
 * @param {string} picture
 * @param {boolean} withOutlines
 * @returns {Promise<{label: string, score: number, box: Point[], parts: Point[][]}[]>}
 */
export async function detect(picture, withOutlines) {
  return (await ask("POST", "detect", withOutlines ? { picture, outlines: "" } : { picture })).objects;
}

/**
 * @param {string} picture
 * @returns {Promise<string>}
 */
export async function caption(picture) {
  return (await ask("POST", "caption", { picture })).caption;
}

/**
 * @param {string} format
 * @returns {Promise<{file: Blob, summary: string, notes: string[]}>}
 */
export async function exportLabels(format) {
  const response = await call("POST", "export", { format });
  return {
    file: await response.blob(),
    summary: response.headers.get("Export-Summary") ?? "",
    notes: JSON.parse(nameOf(response.headers.get("Export-Notes") ?? "[]")),
  };
}
