// The text and how to speak it, which are remembered over a reload.

import { element, make, write } from "./dom.js";
import { cloner, offer } from "./offer.js";

const TYPED = ["text", "speed", "seed", "instructions"], LISTED = ["model", "voice", "language"];
const STORED_AS = "qtts-choices";
// What the user last chose. A list falls back on its first entry while it lacks that.
const wanted = recall();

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

const chosenModel = () => offer.models.find(({ id }) => id === element("model").value);
const titled = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

function fill(id, entries, isAllowed = true) {
  element(id).replaceChildren(...entries);
  element(id).value = isAllowed ? wanted[id] : "";
  if (element(id).selectedIndex < 0) element(id).selectedIndex = 0;
}

function showLists() {
  fill("model", offer.models.map(({ id }) => new Option(id, id)));
  const model = chosenModel();
  const presets = model.voices.map((name) => {
    const licence = model.voice_licences[name];
    return new Option(licence ? `${name} (${licence})` : name, name);
  });
  const label = model.can_clone || !cloner() ? "Saved voices" : `Saved voices, with ${cloner().id}`;
  const saved = make("optgroup", { label, disabled: !cloner() }, ...offer.saved.map((voice) => new Option(voice.label, voice.name)));
  const voices = [new Option("Default", "default"), ...presets, ...(offer.saved.length ? [saved] : [])];
  fill("voice", voices, model.can_clone || model.voices.includes(wanted.voice));
  fill("language", [new Option("Automatic", "auto"), ...model.languages.map((name) => new Option(titled(name), name))]);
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

// A saved voice brings a model that can speak with it.
export function chooseVoice(voice) {
  const model = chosenModel(), fits = model.can_clone || voice === "default" || model.voices.includes(voice);
  remember({ voice, model: fits ? model.id : cloner().id });
  showLists();
}

export const voiceLabel = (name) => offer.saved.find((voice) => voice.name === name)?.label ?? name;

export function speechRequest() {
  const value = (id) => element(id).value, left = charactersLeft();
  if (left < 0) throw new Error(`The text is ${characters(-left)} too long. Speak it in parts.`);
  return {
    input: value("text"),
    model: value("model"),
    voice: value("voice"),
    language: value("language"),
    speed: Number(value("speed") || 1),
    // Drawn here, so that the result can show it.
    seed: value("seed") ? Number(value("seed")) : Math.floor(Math.random() * 1e6),
    ...(!element("instructing").hidden && { instructions: value("instructions") }),
  };
}

for (const id of TYPED) element(id).value = wanted[id] ?? element(id).value;
for (const id of [...TYPED, ...LISTED]) element(id).addEventListener("input", () => remember({ [id]: element(id).value }));
element("text").addEventListener("input", showLength);
element("model").addEventListener("change", showLists);
element("voice").addEventListener("change", () => chooseVoice(element("voice").value));
offer.addEventListener("change", showLists);
offer.addEventListener("change", showLength);
