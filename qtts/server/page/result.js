// One text's audio and sentences, which grow as they arrive. It fires "change" each time.

export const RATE = 24000;

function bytesOf(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

export class Result extends EventTarget {
  sentences = []; // each has its text, start and timed words, and once it is whole its end and finish
  length = 0; // in samples
  isArriving = true;
  whyPartial = "";
  warnings = [];
  #pieces = [];
  #mp3 = [];

  constructor(request, voice) {
    super();
    Object.assign(this, { request, voice });
  }

  get seconds() {
    return this.length / RATE;
  }

  // What tells it from other takes of its text.
  get settings() {
    const { model, language, speed, seed, instructions } = this.request;
    const changed = [language !== "auto" && language, speed !== 1 && `speed ${speed}`];
    return [this.voice, model, ...changed, `seed ${seed}`, instructions].filter(Boolean);
  }

  addAudio({ pcm, mp3 }) {
    const samples = new Int16Array(bytesOf(pcm).buffer);
    this.#pieces.push({ start: this.length, samples });
    this.#mp3.push(bytesOf(mp3));
    this.length += samples.length;
    this.dispatchEvent(new Event("change"));
  }

  addSentence({ index, text, start, end, finish }) {
    const earlier = this.sentences.at(-1)?.index === index ? this.sentences.pop() : null;
    this.sentences.push({ index, text, start: earlier?.start ?? start, words: earlier?.words ?? [], end, finish });
    this.dispatchEvent(new Event("change"));
  }

  // Of the last sentence. "$5" is spoken as two words, of which the second has no written form.
  addWords(event) {
    const sentence = this.sentences.pop(), words = [...sentence.words];
    for (const [written, start, end] of event.words) {
      if (written) words.push({ written, start, end });
      else if (words.length) words.at(-1).end = end;
    }
    this.sentences.push({ ...sentence, words });
  }

  addWarning({ message }) {
    this.warnings.push(message);
    this.dispatchEvent(new Event("change"));
  }

  finish(whyPartial = "") {
    Object.assign(this, { isArriving: false, whyPartial });
    this.dispatchEvent(new Event("change"));
  }

  // Up to a second of samples, from this one on.
  samplesFrom(first) {
    const { start, samples } = this.#pieces.findLast((piece) => piece.start <= first);
    return samples.subarray(first - start, first - start + RATE);
  }

  mp3() {
    return new Blob(this.#mp3, { type: "audio/mpeg" });
  }

  wav() {
    const size = 2 * this.length, words = (...values) => new Uint32Array(values);
    const monoPcm = 0x10001, sixteenBits = 0x100002; // each is two fields of 16 bits
    const header = ["RIFF", words(36 + size), "WAVEfmt ", words(16, monoPcm, RATE, 2 * RATE, sixteenBits), "data", words(size)];
    return new Blob([...header, ...this.#pieces.map(({ samples }) => samples)], { type: "audio/wav" });
  }
}
