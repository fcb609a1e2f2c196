// The text and how to speak it, which are remembered over a reload.

import { element, make, write } from "./dom.js";
import { offer } from "./offer.js";

const TYPED = ["text", "speed", "seed", "instructions"];
const STORED_AS = "qtts-choices";
// What the user last chose. A preset and a saved voice may have one name, so `saved` says which is meant.
const wanted = { voice: "default", language: "auto", ...recall() };

function recall() {
  try {
    // This tab's own come first, so that two tabs keep two texts.
    return { ...JSON.parse(sessionStorage.getItem(STORED_AS) ?? localStorage.getItem(STORED_AS)) };
  } catch {
    return {};
  }
}

function remember(choices) {
  Object.assign(wanted, choices);
  try {
    for (const storage of [sessionStorage, localStorage]) storage.setItem(STORED_AS, JSON.stringify(wanted));
  } catch {
    // The browser forbids storage, or it is full. The page works without.
  }
}

const modelNamed = (name) => offer.models.find(({ id }) => id === name);
const savedNamed = (name) => offer.saved.find((voice) => voice.name === name);
const hasVoice = ({ id, voices }) =>
  wanted.saved ? savedNamed(wanted.voice)?.models.includes(id) : ["default", ...voices].includes(wanted.voice);
const chosen = (id) => element(id).selectedOptions[0];
const titled = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const voiceLabel = (name) => savedNamed(name)?.label ?? name;

// What was chosen stays chosen when the server no longer has it, so that nothing else is spoken in its place.
function fill(id, entries, name, isWanted = ({ value }) => value === wanted[id]) {
  element(id).replaceChildren(...entries);
  const missing = () => element(id).appendChild(make("option", { missing: name, disabled: true }, `${name} (not available)`));
  ([...element(id).options].find(isWanted) ?? missing()).selected = true;
}

// Saved voices, under the model that each would bring.
function savedGroups(model) {
  const groups = new Map();
  for (const { name, label, models } of offer.saved) {
    const speaker = models.includes(model.id) ? model.id : models[0];
    const title = speaker && speaker !== model.id ? `Saved voices, with ${speaker}` : "Saved voices";
    if (!groups.has(title)) groups.set(title, make("optgroup", { label: title }));
    groups.get(title).append(make("option", { value: name, saved: true, disabled: !speaker }, label));
  }
  return groups.values();
}

function showLists() {
  wanted.model ??= offer.models[0].id;
  wanted.saved ??= offer.saved.some(({ name }) => name === wanted.voice) && !modelNamed(wanted.model)?.voices.includes(wanted.voice);
  const models = [modelNamed(wanted.model), ...offer.models].filter(Boolean), model = models.find(hasVoice) ?? models[0];
  element("model").replaceChildren(...offer.models.map(({ id }) => new Option(id, id, false, id === model.id)));
  const presets = model.voices.map((name) => {
    const licence = model.voice_licences[name];
    return make("option", { value: name, saved: false }, licence ? `${name} (${licence})` : name);
  });
  const voices = [make("option", { value: "default", saved: false }, "Default"), ...presets, ...savedGroups(model)];
  const isWanted = ({ value, saved }) => value === wanted.voice && saved === wanted.saved && hasVoice(model);
  fill("voice", voices, wanted.label ?? wanted.voice, isWanted);
  const languages = model.languages.map((name) => new Option(titled(name), name));
  fill("language", [new Option("Automatic", "auto"), ...languages], titled(wanted.language));
  element("instructing").hidden = !model.options.includes("instruct");
  element("instructions").maxLength = offer.limits.instructions;
}

// The server counts code points, where `length` would count an emoji twice.
const charactersLeft = () => offer.limits.characters - [...element("text").value].length;
const characters = (count) => `${count.toLocaleString("en")} character${count === 1 ? "" : "s"}`;

function showLength() {
  if (!offer.limits) return;
  const left = charactersLeft();
  write("left", left < 0 ? `${characters(-left)} too many` : `${characters(left)} left`);
  element("left").classList.toggle("failed", left < 0);
}

// A voice brings a model that can speak with it.
export function choose(choices) {
  remember(choices);
  if ("voice" in choices) remember({ label: wanted.saved ? voiceLabel(wanted.voice) : wanted.voice });
  showLists();
  if (modelNamed(wanted.model)) remember({ model: element("model").value }); // or else `noteOnModel` has yet to tell
}

// The user sees the lists change, so here the defaults may take over.
function chooseModel() {
  const model = modelNamed(element("model").value);
  if (!model.languages.includes(wanted.language)) remember({ language: "auto" });
  choose({ model: model.id, ...(!hasVoice(model) && { voice: "default", saved: false }) });
}

// Says, once, that the model is not the one that was chosen.
export function noteOnModel(model) {
  const note = model === wanted.model ? "" : `The server's models have changed, so this is ${model}. `;
  if (note && model === element("model").value) remember({ model });
  return note;
}

// Fills in the form so that it makes this request again.
export function reuse({ input, model, voice = "default", saved = false, language, speed, seed, instructions = "" }) {
  const typed = { text: input, speed, seed, instructions };
  for (const id of TYPED) element(id).value = typed[id];
  choose({ ...typed, model, voice, saved, language });
  showLength();
}

export function speechRequest() {
  const value = (id) => element(id).value, left = charactersLeft();
  if (left < 0) throw new Error(`The text is ${characters(-left)} too long. Speak it in parts.`);
  for (const id of ["voice", "language"]) {
    if (chosen(id).missing) throw new Error(`The ${id} “${chosen(id).missing}” is not available. Choose another.`);
  }
  return {
    input: value("text"),
    model: value("model"),
    ...((wanted.saved || wanted.voice !== "default") && { voice: wanted.voice, saved: wanted.saved }),
    language: value("language"),
    speed: Number(value("speed") || 1),
    // Drawn here, so that the result can show it.
    seed: value("seed") ? Number(value("seed")) : Math.floor(Math.random() * 1e6),
    ...(!element("instructing").hidden && { instructions: value("instructions") }),
  };
}

for (const id of TYPED) element(id).value = wanted[id] ?? element(id).value;
for (const id of [...TYPED, "language"]) element(id).addEventListener("input", () => remember({ [id]: element(id).value }));
element("text").addEventListener("input", showLength);
element("model").addEventListener("change", chooseModel);
element("voice").addEventListener("change", () => choose({ voice: chosen("voice").value, saved: chosen("voice").saved }));
offer.addEventListener("change", showLists);
offer.addEventListener("change", showLength);
