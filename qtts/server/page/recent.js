// The last few results, which are held in memory.

import { bringIntoView, clock, element, make } from "./dom.js";
import { playback } from "./player.js";
import { isCut } from "./sentences.js";

const MOST_RESULTS = 5;
export const MOST_HOURS = 2; // of audio in all, at about 200 MB an hour
const kept = []; // the newest first

function describe(result) {
  const flags = [result.whyPartial && "partial", result.sentences.some(isCut) && "cut short", result.warnings.length && "warning"];
  return [clock(result.seconds), ...flags, ...result.settings].filter(Boolean).join(" · ");
}

function trim() {
  const seconds = () => kept.reduce((sum, { result }) => sum + result.seconds, 0);
  while (kept.length > MOST_RESULTS || seconds() > MOST_HOURS * 3600) {
    const oldest = kept.findLastIndex(({ result }, index) => index > 0 && result !== playback.result);
    if (oldest < 0) return;
    kept.splice(oldest, 1)[0].button.parentNode.remove();
  }
}

function play(chosen) {
  playback.load(chosen);
  for (const { result, button } of kept) button.ariaCurrent = result === chosen ? "true" : null;
}

export function keepAndPlay(result) {
  const facts = make("span", { className: "hint" }, describe(result));
  const opening = make("span", { dir: "auto" }, [...result.request.input.trim()].slice(0, 100).join(""));
  const button = make("button", { onclick: () => play(result) }, opening, facts);
  kept.unshift({ result, button });
  element("results").prepend(make("li", {}, button));
  element("recent").hidden = false;
  result.addEventListener("change", () => {
    facts.textContent = describe(result);
    trim();
    if (playback.result === result) playback.feed();
  });
  play(result);
  trim();
  // On a phone the player lies below the form.
  if (document.activeElement === element("speak")) bringIntoView("play");
}
