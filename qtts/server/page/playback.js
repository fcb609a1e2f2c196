// Plays a result from any point while it grows. An <audio> element can seek only in what has a known length.
// It fires "change" when it starts, stops or has more to play.

import { RATE } from "./result.js";

const AHEAD = 4; // seconds that are handed to the speaker early, to outlast a busy page
const LEAD = 0.08; // seconds before the first piece starts

export class Playback extends EventTarget {
  result = null;
  isPlaying = false;
  #context = null;
  #queued = []; // pieces that the speaker has, each with its first sample and its time
  #next = 0; // the first sample that it does not have
  #until = 0; // when it runs out, by its own clock
  #places = new WeakMap(); // the sample at which each result was left

  // Browsers let sound begin only in a click or a key press, and the audio comes later than that.
  wake() {
    this.#context ??= new AudioContext({ sampleRate: RATE });
    this.#context.resume();
  }

  get #sample() {
    const now = this.#context?.currentTime, piece = this.#queued.find(({ end }) => end > now);
    return piece ? piece.first + Math.max(0, Math.floor((now - piece.when) * RATE)) : this.#next;
  }

  get seconds() {
    return this.#sample / RATE;
  }

  // Seconds by which the sound is behind that, which is much with wireless headphones.
  get lag() {
    return this.isPlaying ? (this.#context.outputLatency ?? 0) : 0;
  }

  get isWaiting() {
    return this.isPlaying && !this.#queued.length;
  }

  load(result) {
    if (this.result) this.#places.set(this.result, this.#sample);
    this.result = result;
    this.play(this.#places.get(result) ?? 0);
  }

  play(sample = this.#sample) {
    const hasEnded = !this.result.isArriving && sample >= this.result.length;
    this.#restart(hasEnded ? 0 : sample, true);
  }

  pause() {
    if (this.isPlaying) this.#restart(this.#sample, false);
  }

  seek(seconds, plays = this.isPlaying) {
    this.#restart(Math.max(0, Math.min(Math.ceil(seconds * RATE), this.result.length)), plays);
  }

  #restart(sample, plays) {
    for (const { source } of this.#queued.splice(0)) Object.assign(source, { onended: null }).stop();
    [this.#next, this.#until, this.isPlaying] = [sample, 0, plays];
    if (plays) this.wake();
    this.feed();
  }

  // Called when a piece ends or more arrives. Timers would not do, since a hidden tab slows them.
  feed() {
    while (this.isPlaying && this.#next < this.result.length && this.#until < this.#context.currentTime + AHEAD) {
      this.#queue(this.result.samplesFrom(this.#next));
    }
    if (this.isWaiting && !this.result.isArriving) this.isPlaying = false;
    this.dispatchEvent(new Event("change"));
  }

  #queue(samples) {
    const context = this.#context, buffer = context.createBuffer(1, samples.length, RATE);
    buffer.copyToChannel(new Float32Array(samples).map((value) => value / 32768), 0);
    if (this.#until < context.currentTime + 0.01) this.#until = Math.ceil((context.currentTime + LEAD) * RATE) / RATE;
    const source = new AudioBufferSourceNode(context, { buffer });
    const piece = { source, first: this.#next, when: this.#until, end: this.#until + buffer.duration };
    source.onended = () => {
      this.#queued = this.#queued.filter((other) => other !== piece);
      this.feed();
    };
    source.connect(context.destination);
    source.start(piece.when);
    this.#queued.push(piece);
    [this.#next, this.#until] = [this.#next + samples.length, piece.end];
  }
}
