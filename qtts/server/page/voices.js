// Saved voices: the list, saving one and deleting one.

import { choose, voiceLabel } from "./choices.js";
import { agrees, element, make, write } from "./dom.js";
import { offer, refresh } from "./offer.js";
import { currentRecording, forgetRecording, hush, notices } from "./recording.js";
import { ask, upload } from "./server.js";
import { watched } from "./watchdog.js";

let isSaving = false;

const restoring = (name) => `For ${offer.limits.kept_days} days, this command on the server brings it back: qtts voice restore "${name}"`;

function use({ name, label }) {
  choose({ voice: name, saved: true });
  notices.tell(`“${label}” is now the voice.`);
}

async function remove({ name, label }) {
  if (!(await agrees(`Delete the voice “${label}”? It can be restored for ${offer.limits.kept_days} days.`, "Delete"))) return;
  await watched(notices, async () => {
    await ask(`v1/audio/voices/${encodeURIComponent(name)}`, { method: "DELETE" }).catch((error) => {
      if (error.status !== 404) throw error; // it was deleted elsewhere
    });
    await refresh();
  });
  notices.tell(`Deleted the voice “${label}”. ${restoring(name)}`);
  element("voices-heading").focus();
}

function row(voice) {
  const button = (text, action, properties) =>
    make("button", { ariaLabel: `${text} ${voice.label}`, onclick: notices.reporting(() => action(voice)), ...properties }, text);
  const buttons = [button("Use", use, { disabled: !voice.models.length }), button("Delete", remove, { className: "danger" })];
  return make("li", {}, make("bdi", {}, voice.label), ...buttons);
}

function show() {
  const canClone = offer.models.some((model) => model.can_clone);
  element("voices").hidden = !canClone && !offer.saved.length;
  element("cloning").hidden = !canClone;
  if (!canClone) hush();
  element("saved").replaceChildren(...offer.saved.map(row));
  const whenEmpty = offer.saved.length ? "" : "There are none yet. A short recording is enough to make one.";
  const allSpeak = offer.saved.every(({ models }) => models.length);
  write("voices-hint", allSpeak ? whenEmpty : "Where Use is greyed out, no model on this server can speak with that voice.");
}

async function send(body) {
  const progress = Object.assign(element("progress"), { value: 0, hidden: false });
  notices.tell("Saving the voice…");
  try {
    return await watched(notices, (watchdog) =>
      upload("v1/audio/voices", body, (share) => {
        watchdog.heard();
        if (share < 1) progress.value = share;
        else progress.removeAttribute("value"); // the server is reading it, for who knows how long
      }),
    );
  } finally {
    progress.hidden = true;
  }
}

async function save() {
  const name = element("name").value.trim(), body = new FormData();
  if (!name) throw new Error("Give the voice a name.");
  body.set("name", name);
  body.set("consent", "Confirmed on the server's page");
  body.set("ref_text", element("transcript").value);
  body.set("audio_sample", await currentRecording());
  body.set("replace", "false"); // only the server knows whether the name is taken
  const saved = await send(body).catch(async (error) => {
    if (error.code !== "voice_exists") throw error;
    notices.tell("");
    if (!(await agrees(`There is already a voice named “${name}”. Replace its recording with this one?`, "Replace"))) return null;
    body.set("replace", "true");
    return send(body);
  });
  if (saved) {
    element("upload").reset();
    forgetRecording();
  }
  await refresh();
  if (!saved) return notices.tell("Nothing was saved. Choose another name to keep both.");
  choose({ voice: saved.voice.name, saved: true });
  const replaced = saved.message ? ` It replaced another. ${restoring(saved.voice.name)}` : "";
  notices.tell(`Saved the voice “${voiceLabel(saved.voice.name)}”.${replaced}`);
}

notices.on("upload", "submit", async () => {
  if (isSaving) return;
  element("save").ariaDisabled = isSaving = true; // `disabled` would take the focus away
  try {
    await save();
  } finally {
    element("save").ariaDisabled = isSaving = false;
  }
});
offer.addEventListener("change", show);
