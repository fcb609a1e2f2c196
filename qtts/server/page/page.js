// Starts the page, and holds what belongs to all of it: the key's form and the shortcuts.

import { element } from "./dom.js";
import { refresh } from "./offer.js";
import { stopHearing } from "./recording.js";
import { notices, speak, stop } from "./speaking.js";
import "./voices.js";
import { watched } from "./watchdog.js";

notices.on("speech", "submit", () => {
  stopHearing();
  return speak();
});
notices.on("stop", "click", stop);
notices.on("unlock", "submit", async () => {
  await watched(notices, refresh);
  notices.tell("");
  element("text").focus();
});

// The second click of a double click is no new request.
for (const id of ["speak", "save"]) element(id).addEventListener("click", (click) => click.detail > 1 && click.preventDefault());

document.addEventListener("keydown", (pressed) => {
  if (element("question").open || pressed.isComposing) return;
  if (pressed.key === "Escape") {
    stop();
    stopHearing();
  } else if (pressed.key === "Enter" && (pressed.ctrlKey || pressed.metaKey)) {
    pressed.preventDefault();
    element("speech").requestSubmit();
  }
});

// Another tab or a restart may have changed the lists. If the server is away, the next request will say so.
addEventListener("focus", () => element("unlock").hidden && refresh().catch(() => {}));
notices.reporting(() => watched(notices, refresh))();
