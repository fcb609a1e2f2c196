// What the server offers now: its models, its saved voices and its limits. It fires "change" when they are read.

import { read } from "./server.js";

let asked = 0, shown = 0;

export const offer = Object.assign(new EventTarget(), { models: [], saved: [], limits: null });

export async function refresh() {
  const turn = ++asked;
  const [models, saved, limits] = await Promise.all(["v1/models", "page/api/voices", "page/api/limits"].map(read));
  if (turn < shown) return; // a later answer overtook this one
  shown = turn;
  const fresh = { models: models.data, saved, limits };
  if (JSON.stringify(fresh) === JSON.stringify(offer)) return; // filling a list again would close it
  Object.assign(offer, fresh).dispatchEvent(new Event("change"));
}
