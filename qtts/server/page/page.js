const RATE = 24000;
const LONGEST_RECORDING_MS = 29500;
const element = (id) => document.getElementById(id);

let models = [], uploaded = [], key = "";
let speaking = null, heard = [], recorder = null, recorded = null;

function tell(message, failed = false) {
  element("status").textContent = message;
  element("status").classList.toggle("failed", failed);
}

function on(id, event, action) {
  element(id).addEventListener(event, async (happened) => {
    if (event === "submit") happened.preventDefault();
    try {
      await action();
    } catch (error) {
      if (error.name !== "AbortError") tell(error.message, true);
    }
  });
}

function lost(error) {
  throw error.name === "AbortError" ? error : new Error("The server does not answer. Check that it is running.");
}

async function ask(path, options = {}) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers }).catch(lost);
  element("unlock").hidden = response.status !== 401;
  if (response.status === 401) {
    element("key").focus();
    throw new Error(key ? "That key is wrong." : "Enter the key to begin.");
  }
  if (!response.ok) {
    const body = await response.json().catch(() => null); // a proxy's errors are not ours
    throw new Error(body?.error?.message ?? `The server answered ${response.status}. Check its log.`);
  }
  return response;
}

const chosenModel = () => models.find((model) => model.id === element("model").value);

function fill(id, choices, wanted = element(id).value) {
  element(id).replaceChildren(...choices.map(([value, label]) => new Option(label, value, false, value === wanted)));
}

function showVoices(wanted) {
  const model = chosenModel();
  const presets = model.voices.map((name) => {
    const licence = model.voice_licences[name];
    return [name, licence ? `${name} (${licence})` : name];
  });
  const own = model.can_clone ? uploaded.map(({ name }) => [name, name]) : [];
  fill("voice", [["default", "default"], ...presets, ...own], wanted);
  element("instructing").hidden = !model.options.includes("instruct");
}

async function refresh(voice) {
  models = (await (await ask("v1/models")).json()).data;
  uploaded = (await (await ask("v1/audio/voices")).json()).uploaded_voices;
  const cloner = models.find((model) => model.can_clone);
  const model = voice && !chosenModel().can_clone ? cloner.id : element("model").value;
  fill("model", models.map(({ id }) => [id, id]), model);
  element("cloning").hidden = !cloner;
  showVoices(voice);
  tell("");
}

function stop() {
  if (!speaking) return;
  speaking.abort.abort();
  speaking.audio.close();
  speaking = null;
  if (document.activeElement === element("stop")) element("speak").focus();
  element("stop").disabled = true;
  element("download").disabled = !heard.length;
}

// Gives whole 16-bit samples, wherever the network cut them.
async function* samplesOf(response) {
  const reader = response.body.getReader();
  for (let odd = []; ; ) {
    const { done, value } = await reader.read().catch(lost);
    if (done) return;
    const bytes = new Uint8Array(odd.length + value.length);
    bytes.set(odd);
    bytes.set(value, odd.length);
    odd = bytes.slice(bytes.length & ~1);
    if (bytes.length > 1) yield new Int16Array(bytes.buffer, 0, bytes.length >> 1);
  }
}

function play(run, samples) {
  const buffer = run.audio.createBuffer(1, samples.length, RATE);
  buffer.copyToChannel(Float32Array.from(samples, (value) => value / 32768), 0);
  const source = new AudioBufferSourceNode(run.audio, { buffer });
  source.connect(run.audio.destination);
  if (run.until < run.audio.currentTime + 0.01) run.until = Math.ceil((run.audio.currentTime + 0.08) * RATE) / RATE;
  source.start(run.until);
  run.until += buffer.duration;
  return new Promise((resolve) => source.addEventListener("ended", resolve));
}

async function speak() {
  stop();
  if (!models.length) await refresh();
  const run = { abort: new AbortController(), audio: new AudioContext({ sampleRate: RATE }), until: 0 };
  [speaking, heard] = [run, []];
  element("stop").disabled = false;
  element("download").disabled = true;
  element("first-audio").textContent = element("rtf").textContent = "–";
  tell("Speaking…");
  const request = { model: element("model").value, voice: element("voice").value, input: element("text").value };
  if (!element("instructing").hidden) request.instructions = element("instructions").value;
  const started = performance.now();
  try {
    const response = await ask("v1/audio/speech", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...request, response_format: "pcm" }),
      signal: run.abort.signal,
    });
    let seconds = 0, played;
    for await (const samples of samplesOf(response)) {
      if (speaking !== run) return;
      const elapsed = performance.now() - started;
      if (!seconds) element("first-audio").textContent = `${Math.round(elapsed)} ms`;
      seconds += samples.length / RATE;
      element("rtf").textContent = (elapsed / 1000 / seconds).toFixed(2);
      heard.push(samples);
      played = play(run, samples);
    }
    element("download").disabled = !heard.length;
    await played;
    if (speaking === run) tell(`Spoke ${seconds.toFixed(1)} s.`);
  } finally {
    if (speaking === run) stop();
  }
}

function download() {
  const size = heard.reduce((sum, samples) => sum + samples.byteLength, 0);
  const words = (...values) => new Uint32Array(values);
  const header = ["RIFF", words(36 + size), "WAVEfmt ", words(16, 0x10001, RATE, 2 * RATE, 0x100002), "data", words(size)];
  const href = URL.createObjectURL(new Blob([...header, ...heard], { type: "audio/wav" }));
  Object.assign(document.createElement("a"), { href, download: "speech.wav" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function record() {
  if (recorder) return recorder.stop();
  if (!navigator.mediaDevices) throw new Error("A browser records only on localhost or HTTPS. Choose a file instead.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`Cannot record (${error.message}). Allow the microphone, or choose a file.`);
  });
  const release = () => microphone.getTracks().forEach((track) => track.stop());
  if (recorder) return release(); // it was pressed twice while the browser asked
  recorder = new MediaRecorder(microphone);
  const timer = setTimeout(() => recorder.stop(), LONGEST_RECORDING_MS);
  recorder.addEventListener("dataavailable", ({ data }) => {
    clearTimeout(timer);
    release();
    [recorded, recorder, element("file").value] = [data, null, ""];
    element("record").textContent = "Record again";
    tell("Recorded. Now save the voice.");
  });
  recorder.start();
  element("record").textContent = "Stop recording";
  tell("Recording…");
}

async function upload() {
  if (recorder) throw new Error("Stop the recording first.");
  const recording = element("file").files[0] ?? recorded;
  if (!recording) throw new Error("Choose a recording, or make one.");
  const name = element("name").value.trim(), body = new FormData();
  const taken = uploaded.some((voice) => voice.name === name.normalize("NFKC").toLowerCase());
  if (taken && !confirm(`Replace the voice ${name}?`)) return;
  body.set("name", name);
  body.set("consent", "Confirmed on the server's page");
  body.set("ref_text", element("transcript").value);
  body.set("audio_sample", recording);
  const { voice } = await (await ask("v1/audio/voices", { method: "POST", body })).json();
  await refresh(voice.name);
  element("upload").reset();
  recorded = null;
  element("record").textContent = "Record";
  tell(`Saved the voice ${voice.name}.`);
}

function stopByHand() {
  if (speaking) tell("Stopped.");
  stop();
}

on("speech", "submit", speak);
on("stop", "click", stopByHand);
on("download", "click", download);
on("model", "change", showVoices);
on("record", "click", record);
on("upload", "submit", upload);
on("unlock", "submit", async () => {
  // A header holds bytes, and the server compares them with its key in UTF-8.
  key = String.fromCharCode(...new TextEncoder().encode(element("key").value.trim()));
  await refresh();
  element("text").focus();
});
document.addEventListener("keydown", (pressed) => {
  if (pressed.key === "Escape") stopByHand();
  if (pressed.key === "Enter" && (pressed.ctrlKey || pressed.metaKey)) element("speech").requestSubmit();
});
refresh().catch((error) => tell(error.message, true));
