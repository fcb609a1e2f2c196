// The recording for a new voice: a file or the microphone, and hearing it before it is saved.

import { element, Notices, write } from "./dom.js";
import { offer } from "./offer.js";
import { playback } from "./player.js";

export const notices = new Notices("voice-status", "voice-silence");
let recorder = null, recorded = null;
let hearing = null; // the AudioContext that is playing it

function show() {
  write("record", recorder ? "Stop recording" : recorded ? "Record again" : "Record");
  write("hear", hearing ? "Stop hearing" : "Hear it");
  element("hear").disabled = Boolean(recorder) || !(recorded || element("file").files.length);
}

function stopHearing() {
  hearing?.close();
  hearing = null;
  show();
}

// Ends the recording too, and keeps it.
export function hush() {
  recorder?.stop();
  stopHearing();
}

export function forgetRecording() {
  [recorded, element("file").value] = [null, ""];
  stopHearing();
}

// A copy in memory. A browser will not read a file that has changed since it was chosen, and sending one looks like a
// fault of the network.
export async function currentRecording() {
  if (recorder) throw new Error("Stop the recording first.");
  const source = element("file").files[0] ?? recorded, most = offer.limits.recording_bytes;
  if (!source) throw new Error("Choose a recording, or make one.");
  if (source.size > most) {
    forgetRecording();
    throw new Error(`The recording is over the limit of ${most >> 20} MiB. Shorten it, and choose it again.`);
  }
  try {
    return new Blob([await source.arrayBuffer()], { type: source.type });
  } catch {
    forgetRecording();
    element("file").focus();
    throw new Error("The file has changed or moved since you chose it. Choose it again.");
  }
}

async function hear() {
  if (hearing) return stopHearing();
  const context = (hearing = new AudioContext());
  const end = () => hearing === context && stopHearing();
  show();
  try {
    const buffer = await context.decodeAudioData(await (await currentRecording()).arrayBuffer()).catch(() => {
      throw new Error("This browser cannot play that file. If it is audio, the server may still take it.");
    });
    if (hearing !== context) return;
    const source = Object.assign(new AudioBufferSourceNode(context, { buffer }), { onended: end });
    playback.pause();
    source.connect(context.destination);
    source.start();
    notices.tell(`The recording lasts ${buffer.duration.toFixed(1)} s.`);
  } catch (error) {
    end();
    throw error;
  }
}

async function record() {
  if (recorder) return recorder.stop();
  if (!navigator.mediaDevices) throw new Error("A browser records only on localhost or HTTPS. Choose a file instead.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`Cannot record (${error.message}). Allow the microphone, or choose a file.`);
  });
  const release = () => microphone.getTracks().forEach((track) => track.stop());
  if (recorder || !element("cloning").open) return release(); // it was pressed again, or folded, while the browser asked
  recorder = new MediaRecorder(microphone);
  const timer = setTimeout(() => recorder.stop(), (offer.limits.recording_seconds - 0.5) * 1000);
  recorder.addEventListener("dataavailable", ({ data }) => {
    clearTimeout(timer);
    release();
    [recorded, recorder, element("file").value] = [data, null, ""];
    show();
    notices.note("Recorded. Hear it, or save the voice.");
  });
  playback.pause();
  stopHearing();
  recorder.start();
  notices.tell("Recording…");
}

notices.on("record", "click", record);
notices.on("cloning", "toggle", () => element("cloning").open || hush());
notices.on("hear", "click", hear);
notices.on("file", "change", () => {
  recorded = null;
  stopHearing();
  notices.tell("");
});
