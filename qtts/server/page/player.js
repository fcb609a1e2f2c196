// The player's controls, and what they show.

import { reuse } from "./choices.js";
import { agrees, announce, clock, element, make, write } from "./dom.js";
import { Playback } from "./playback.js";
import { isCut, onSentenceClick, sentenceAt, showSentences } from "./sentences.js";

const KEY_STEPS = { ArrowLeft: -5, ArrowDown: -5, ArrowRight: 5, ArrowUp: 5, PageDown: -60, PageUp: 60 }; // seconds
const position = element("position");
let isDragging = false;

export const playback = new Playback();
playback.addEventListener("change", show);

function flawsOf({ whyPartial, sentences, warnings }) {
  const cuts = sentences.filter(isCut).length, subject = cuts === 1 ? "One sentence was" : `${cuts} sentences were`;
  const cut = `${subject} cut short, so words may be missing. Another seed may help.`;
  return [whyPartial && `This is partial. ${whyPartial}`, cuts && cut, ...warnings].filter(Boolean).join(" ");
}

function show() {
  const { result, seconds, isPlaying, isWaiting } = playback, action = isPlaying ? "Pause" : "Play";
  element("nothing").hidden = true;
  element("playing").hidden = false;
  if (element("play").ariaLabel !== action) {
    element("play").ariaLabel = action;
    element("play").querySelector("use").setAttribute("href", `#icon-${action.toLowerCase()}`);
  }
  if (!isDragging) Object.assign(position, { max: result.seconds, value: seconds });
  // A screen reader would read out each change to a slider that has the focus.
  if (!isPlaying || document.activeElement !== position) describePosition();
  write("elapsed", clock(seconds));
  write("length", clock(result.seconds) + (result.isArriving ? " so far" : ""));
  write("state", isWaiting ? "Waiting for more…" : result.isArriving ? "Still arriving…" : "");
  write("used-seed", String(result.request.seed));
  write("first-audio", `${Math.round(result.firstAudioMs)} ms`);
  write("rtf", (result.lastAudioMs / 1000 / result.seconds).toFixed(2));
  showSentences(result, seconds, playback.lag);
  announce("flaws", flawsOf(result));
}

function describePosition() {
  position.ariaValueText = `${clock(playback.seconds)} of ${clock(playback.result.seconds)}`;
}

function skip(step) {
  const { result, seconds } = playback, index = sentenceAt(result, seconds) + step;
  const sentence = result.sentences[Math.max(0, index)];
  if (sentence) playback.seek(sentence.start);
}

// A part of a file's name, which every system takes.
function slug(text) {
  const words = text.toLowerCase().match(/(?:[\p{L}\p{M}\p{N}]|\.(?=\d))+/gu) ?? [];
  return [...words.join("-")].slice(0, 24).join("").replace(/[-.]$/, "");
}

function download(kind) {
  const { result } = playback, href = URL.createObjectURL(result[kind]());
  const parts = [result.sentences[0]?.text ?? "", ...result.settings, ...(result.isArriving || result.whyPartial ? ["partial"] : [])];
  make("a", { href, download: `${parts.map(slug).filter(Boolean).join("_")}.${kind}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function reuseSettings() {
  const { request } = playback.result, typed = element("text").value;
  if (typed.trim() && typed !== request.input && !(await agrees("Replace your text with this result's?", "Replace"))) return;
  reuse(request);
  element("speak").focus();
}

const clicks = {
  play: () => (playback.isPlaying ? playback.pause() : playback.play()),
  replay: () => playback.seek(0, true),
  previous: () => skip(-1),
  next: () => skip(1),
  mp3: () => download("mp3"),
  wav: () => download("wav"),
  reuse: reuseSettings,
};
for (const [id, action] of Object.entries(clicks)) element(id).addEventListener("click", action);
onSentenceClick((seconds) => playback.seek(seconds, true));

position.addEventListener("pointerdown", () => (isDragging = true));
for (const event of ["pointerup", "pointercancel"]) addEventListener(event, () => (isDragging = false));
position.addEventListener("input", () => {
  playback.seek(position.valueAsNumber);
  describePosition();
});
position.addEventListener("keydown", (pressed) => {
  if (pressed.key === " ") clicks.play();
  else if (pressed.key in KEY_STEPS) playback.seek(playback.seconds + KEY_STEPS[pressed.key]);
  else return;
  pressed.preventDefault();
  describePosition();
});
setInterval(() => playback.isPlaying && show(), 40);
