// The server's errors speak to programmers. These are the same in the page's words.

export const LOST = "The server does not answer. Check that it is running.";

const BY_CODE = { model_not_found: "The server no longer has that model. Choose another." };
const BY_STATUS = {
  408: "The request took too long to reach the server. Try again.",
  429: "The server is busy. Try again in a moment.",
  502: LOST,
  503: LOST,
  504: LOST,
};
const FIELDS = {
  audio_sample: "The recording",
  input: "The text",
  instructions: "The instructions",
  name: "The name",
  ref_text: "The recording's words",
  seed: "The seed",
  speed: "The speed",
};

export class RequestError extends Error {
  // `error` is missing from the answer of a proxy.
  constructor(status, error = {}) {
    const { message = `The server answered ${status}. Check its log.`, param, code } = error;
    const named = param in FIELDS && message.startsWith(`${param} `) ? FIELDS[param] + message.slice(param.length) : message;
    super(BY_CODE[code] ?? BY_STATUS[status] ?? named);
    Object.assign(this, { status, param, code });
  }
}
