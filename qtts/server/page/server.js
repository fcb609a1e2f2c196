// Requests to the server, with the key that is in the key's field now.

import { element, Notices } from "./dom.js";
import { LOST, RequestError } from "./wording.js";

export const keyNotices = new Notices("key-status", "key-silence");

function authorization() {
  // A header holds bytes, and the server compares them with its key in UTF-8.
  const key = String.fromCharCode(...new TextEncoder().encode(element("key").value.trim()));
  return key ? { Authorization: `Bearer ${key}` } : {};
}

function lost(error) {
  throw error.name === "AbortError" ? error : new Error(LOST);
}

async function checked(response) {
  element("unlock").hidden = response.status !== 401;
  if (response.status === 401) {
    element("key").focus();
    const message = element("key").value ? "That key is wrong." : "Enter the key to begin.";
    throw Object.assign(new Error(message), { notices: keyNotices });
  }
  if (!response.ok) throw new RequestError(response.status, (await response.json().catch(() => null))?.error);
  return response;
}

export async function ask(path, options = {}) {
  return checked(await fetch(path, { ...options, headers: authorization() }).catch(lost));
}

export const read = async (path) => (await ask(path)).json().catch(lost);

// `fetch` cannot tell how much of a body has gone out.
export async function upload(path, body, onProgress) {
  const request = new XMLHttpRequest();
  request.open("POST", path);
  for (const header of Object.entries(authorization())) request.setRequestHeader(...header);
  request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  await new Promise((onload, onerror) => Object.assign(request, { onload, onerror }).send(body)).catch(lost);
  return (await checked(new Response(request.responseText, { status: request.status }))).json();
}

// Server-sent events, wherever the network cut them. Any bytes count as a sign of life.
export async function* eventsOf(response, watchdog) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  watchdog.expectsHeartbeats = true;
  for (let rest = ""; ; ) {
    watchdog.heard();
    const { done, value } = await reader.read().catch(lost);
    if (done) throw new Error(LOST); // the caller leaves at the last event
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
  }
}
