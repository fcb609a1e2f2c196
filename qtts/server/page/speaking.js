// Asks for speech and gathers it. What was spoken before stays until new audio has come.

import { noteOnModel, speechRequest, voiceLabel } from "./choices.js";
import { clock, element, Notices } from "./dom.js";
import { offer, refresh } from "./offer.js";
import { playback } from "./player.js";
import { keepAndPlay, MOST_HOURS } from "./recent.js";
import { Result } from "./result.js";
import { ask, eventsOf } from "./server.js";
import { watched } from "./watchdog.js";
import { LOST, RequestError } from "./wording.js";

export const notices = new Notices("status", "silence");
// Each is an AbortController: of the request that the server has yet to accept, and of the one that it is speaking.
let asking = null, arriving = null;

// A refusal may mean that the server was restarted with other models, or that a voice was deleted elsewhere.
async function accepted(signal, mayRetry = true) {
  const request = speechRequest(), voice = request.saved ? voiceLabel(request.voice) : request.voice;
  try {
    const response = await ask("page/api/speech", { method: "POST", body: JSON.stringify(request), signal });
    return { response, result: new Result(request, voice), note: noteOnModel(request.model) };
  } catch (error) {
    if (![400, 404].includes(error.status) || !mayRetry) throw error;
    await refresh();
    if (speechRequest().model === request.model) throw error;
    return accepted(signal, false);
  }
}

async function gather(result, events, started) {
  for await (const event of events) {
    if (event.type === "done") return;
    if (event.type === "error") throw new RequestError(500, event.error);
    if (event.type === "sentence") result.addSentence(event);
    if (event.type === "words") result.addWords(event);
    if (event.type === "warning") result.addWarning(event);
    if (event.type !== "audio") continue;
    const wasEmpty = !result.length;
    result.lastAudioMs = performance.now() - started;
    result.addAudio(event);
    if (wasEmpty && result.length) keepAndPlay(Object.assign(result, { firstAudioMs: result.lastAudioMs }));
    if (result.seconds > MOST_HOURS * 3600) throw new Error(`The page holds ${MOST_HOURS} hours of audio at most. Speak the text in parts.`);
  }
}

async function speakWith(run, watchdog) {
  if (!offer.models.length) await refresh();
  const started = performance.now();
  const { response, result, note } = await accepted(run.signal);
  run.signal.throwIfAborted();
  arriving?.abort();
  [asking, arriving] = [null, run];
  notices.tell(`${note}Making the speech…`);
  try {
    await gather(result, eventsOf(response, watchdog), started);
  } catch (error) {
    const why = error.message === LOST ? "The server was lost before the end." : error.message;
    result.finish(run.signal.aborted ? "It was stopped before the end." : why);
    throw error;
  }
  result.finish();
  const length = result.seconds < 60 ? `${result.seconds.toFixed(1)} s` : clock(result.seconds);
  notices.note(`${note}Made ${length} of speech.`);
}

export async function speak() {
  asking?.abort();
  const run = (asking = new AbortController());
  playback.wake();
  notices.tell("Making the speech…");
  showStop();
  try {
    await watched(notices, (watchdog) => speakWith(run, watchdog));
  } finally {
    run.abort();
    if (asking === run) asking = null;
    if (arriving === run) arriving = null;
    showStop();
  }
}

function showStop() {
  const isIdle = !asking && !arriving && !playback.isPlaying;
  if (isIdle && document.activeElement === element("stop")) element("speak").focus({ preventScroll: true });
  element("stop").disabled = isIdle;
}

export function stop() {
  if (asking || arriving) notices.note("Stopped.");
  asking?.abort();
  arriving?.abort();
  asking = arriving = null;
  playback.pause();
  showStop();
}

playback.addEventListener("change", showStop);
