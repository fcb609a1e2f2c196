// Starts the page, and holds what belongs to all of it: the key's form and the shortcuts.

import { element } from "./dom.js";
import { refresh } from "./offer.js";
import { hush, notices as voiceNotices } from "./recording.js";
import { keyNotices } from "./server.js";
import { notices, speak, stop } from "./speaking.js";
import "./voices.js";
import { watched } from "./watchdog.js";
import { LOST } from "./wording.js";

const RETRY_MS = 2000;

notices.on("speech", "submit", () => {
  hush();
  return speak();
});
notices.on("stop", "click", stop);
keyNotices.on("unlock", "submit", async () => {
  await watched(keyNotices, refresh);
  element("text").focus();
});

// The second click of a double click is no new request.
for (const id of ["speak", "save"]) element(id).addEventListener("click", (click) => click.detail > 1 && click.preventDefault());

document.addEventListener("keydown", (pressed) => {
  if (element("question").open || pressed.isComposing) return;
  if (pressed.key === "Escape") {
    stop();
    hush();
  } else if (pressed.key === "Enter" && (pressed.ctrlKey || pressed.metaKey)) {
    pressed.preventDefault();
    element("speech").requestSubmit();
  }
});

// Another tab or a restart may have changed the lists. If the server is away, the next request will say so.
addEventListener("focus", () => element("unlock").hidden && refresh().catch(() => {}));
notices.reporting(() => watched(notices, refresh))();

// For as long as a notice says that the server is away, the page looks for it.
async function lookForServer() {
  const waiting = () => [notices, voiceNotices, keyNotices].filter((each) => each.shows(LOST));
  if (waiting().length) {
    const error = await refresh().catch((error) => error);
    if (error?.message !== LOST) for (const each of waiting()) error ? each.report(error) : each.note("");
  }
  setTimeout(lookForServer, RETRY_MS);
}
lookForServer();
