// The text of the result that is playing, with the current sentence marked, and the word if the model timed it.

import { element, make } from "./dom.js";

const PARAGRAPH_GAP = 0.3; // seconds: more than lies between two sentences
const CUTS = { limit: "cut: it ran too long", silence: "cut: it fell silent" };
const box = element("sentences");
let shown = null, spans = [], marked, heard;

export const isCut = ({ finish }) => finish in CUTS;
export const sentenceAt = ({ sentences }, seconds) => Math.max(0, sentences.findLastIndex(({ start }) => start <= seconds));

function addSpan({ sentences }, index) {
  const gap = index ? sentences[index].start - sentences[index - 1].end : Infinity;
  if (gap > PARAGRAPH_GAP) box.append(make("p", { dir: "auto" }));
  spans.push(make("span"));
  // A sentence starts with the space or the line break before it, if there is one.
  box.lastChild.append(gap > PARAGRAPH_GAP ? "" : sentences[index].text.match(/^\s?/)[0], spans[index]);
}

function fill(span, sentence) {
  const text = sentence.text.trim(), flat = text.replaceAll("\n", " "), parts = [];
  let at = 0;
  for (const word of sentence.words) {
    const found = flat.indexOf(word.written, at), end = found + word.written.length;
    if (found < 0) continue;
    parts.push(text.slice(at, found), make("data", { word }, text.slice(found, end)));
    at = end;
  }
  span.sentence = sentence;
  span.replaceChildren(...parts, text.slice(at), ...(isCut(sentence) ? [" ", make("small", {}, CUTS[sentence.finish])] : []));
}

function markWord(seconds) {
  const current = [...marked.children].find(({ word }) => word?.start <= seconds && seconds < word.end);
  if (current === heard) return;
  heard?.classList.remove("heard");
  current?.classList.add("heard");
  heard = current;
}

function mark(span) {
  if (span === marked) return;
  // The text follows the speech, unless the reader has scrolled away from it.
  const isInView = (each) => each.offsetTop + each.offsetHeight > box.scrollTop && each.offsetTop < box.scrollTop + box.clientHeight;
  const isJump = Math.abs(spans.indexOf(span) - spans.indexOf(marked)) > 1;
  const follows = !marked || isInView(marked) || isJump;
  marked?.removeAttribute("aria-current");
  marked = span;
  span.ariaCurrent = "true";
  const isWhollyInView = span.offsetTop >= box.scrollTop && span.offsetTop + span.offsetHeight <= box.scrollTop + box.clientHeight;
  if (follows && !isWhollyInView) box.scrollTop = span.offsetTop - box.clientHeight / 4;
}

export function showSentences(result, seconds, lag) {
  if (result !== shown) {
    [shown, spans, marked] = [result, [], undefined];
    box.replaceChildren();
  }
  // Of those that are shown, only the last can still change.
  for (let index = Math.max(0, spans.length - 1); index < result.sentences.length; index++) {
    const sentence = result.sentences[index];
    if (!spans[index]) addSpan(result, index);
    if (spans[index].sentence !== sentence) fill(spans[index], sentence);
  }
  if (!spans.length) return;
  mark(spans[sentenceAt(result, seconds)]);
  markWord(seconds - lag);
}

export function onSentenceClick(jump) {
  box.addEventListener("click", ({ target }) => {
    const span = target.closest("span");
    if (span && getSelection().isCollapsed) jump(span.sentence.start); // a drag selects text to copy
  });
}
