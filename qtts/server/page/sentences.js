// The text of the result that is playing, with the current sentence marked.

import { element, make } from "./dom.js";

const PARAGRAPH_GAP = 0.3; // seconds: more than lies between two sentences
const CUTS = { limit: "cut: it ran too long", silence: "cut: it fell silent" };
const box = element("sentences");
let shown = null, spans = [], marked;

export const isCut = ({ finish }) => finish in CUTS;
export const sentenceAt = ({ sentences }, seconds) => Math.max(0, sentences.findLastIndex(({ start }) => start <= seconds));

function addSpan({ sentences }, index) {
  const gap = index ? sentences[index].start - sentences[index - 1].end : Infinity;
  if (gap > PARAGRAPH_GAP) box.append(make("p", { dir: "auto" }));
  spans.push(make("span"));
  box.lastChild.append(spans[index], " ");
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

export function showSentences(result, seconds) {
  if (result !== shown) {
    [shown, spans, marked] = [result, [], undefined];
    box.replaceChildren();
  }
  // Of those that are shown, only the last can still change.
  for (let index = Math.max(0, spans.length - 1); index < result.sentences.length; index++) {
    const sentence = result.sentences[index];
    if (!spans[index]) addSpan(result, index);
    if (spans[index].sentence === sentence) continue;
    spans[index].sentence = sentence;
    spans[index].replaceChildren(sentence.text, ...(isCut(sentence) ? [" ", make("small", {}, CUTS[sentence.finish])] : []));
  }
  if (spans.length) mark(spans[sentenceAt(result, seconds)]);
}

export function onSentenceClick(jump) {
  box.addEventListener("click", ({ target }) => {
    const span = target.closest("span");
    if (span && getSelection().isCollapsed) jump(span.sentence.start); // a drag selects text to copy
  });
}
