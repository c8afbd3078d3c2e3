import { exportLabels } from "./api.js";
import { byId, make, messageOf } from "./dom.js";

/**
 * @param {Blob} file
 * @param {string} name
 */
function download(file, name) {
  const link = Object.assign(make("a", ""), { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/**
 * Each format's button downloads the folder's labels.
 * @param {string} folderName
 * @param {() => Promise<boolean>} saveAll Resolves to whether every change is on the disk.
 */
export function setUpExports(folderName, saveAll) {
  const report = byId("export-report");
  byId("export").addEventListener("close", () => report.replaceChildren());
  for (const button of byId("formats").querySelectorAll("button")) {
    button.addEventListener("click", async () => {
      report.replaceChildren(make("p", "", "Exporting…"));
      try {
        const isAllSaved = await saveAll();
        const { file, summary, notes } = await exportLabels(button.value);
        const name = `${folderName}-${button.value}.${button.value === "coco" ? "json" : "zip"}`;
        download(file, name);
        if (!isAllSaved) notes.unshift("some changes could not be saved, and are not in it");
        const lines = notes.map((note) => make("p", "note", `Note: ${note}.`));
        report.replaceChildren(make("p", "", `Exported ${summary} as ${name}.`), ...lines);
      } catch (error) {
        report.replaceChildren(make("p", "failed", `Cannot export: ${messageOf(error)}.`));
      }
    });
  }
}
