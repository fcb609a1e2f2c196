// Elements, notices and questions. Text only ever enters the page as text.

export const element = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Setting the same text again would make a screen reader repeat it.
export function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

export const bringIntoView = (id) => element(id).scrollIntoView({ block: "nearest" });

// For a notice that comes unasked, and is written again and again.
export function announce(id, text) {
  const isNew = text && !element(id).textContent;
  write(id, text);
  if (isNew) bringIntoView(id);
}

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(rest)}` : `${minutes}:${two(rest)}`;
}

// Where one part of the page reports: a line for what happened, and one for a server that has gone quiet.
export class Notices {
  constructor(status, silence) {
    Object.assign(this, { status, silence });
  }

  // For what is not worth taking the reader away from the player.
  note(message, failed = false) {
    write(this.status, message);
    element(this.status).classList.toggle("failed", failed);
  }

  tell(message, failed = false) {
    this.note(message, failed);
    if (message) bringIntoView(this.status);
  }

  shows(message) {
    return element(this.status).textContent === message;
  }

  // An error may name the notices where it belongs.
  report(error) {
    if (error.notices) this.note("");
    (error.notices ?? this).tell(error.message, true);
  }

  // Gives a listener that reports the action's failure here.
  reporting(action) {
    return async (event) => {
      if (event?.type === "submit") event.preventDefault();
      try {
        await action();
      } catch (error) {
        if (error.name !== "AbortError") this.report(error);
      }
    };
  }

  on(id, event, action) {
    element(id).addEventListener(event, this.reporting(action));
  }
}

const GESTURE_MS = 700; // longer than the gap in a double tap

// `confirm` would stop the page's scripts, and the audio with them.
// The gesture that raised the question must not answer it, so answers count only once the taps have paused.
export function agrees(question, answer) {
  const dialog = element("question"), agree = element("agree");
  let timer;
  const wait = () => {
    agree.ariaDisabled = true;
    clearTimeout(timer);
    timer = setTimeout(() => (agree.ariaDisabled = false), GESTURE_MS);
  };
  const isEarly = () => agree.ariaDisabled === "true";
  dialog.onpointerdown = () => isEarly() && wait();
  dialog.onkeydown = (event) => {
    if (event.repeat && event.key !== "Tab") event.preventDefault();
  };
  agree.onclick = (event) => {
    if (isEarly() || event.detail > 1) event.preventDefault();
  };
  write("asked", question);
  write("agree", answer);
  dialog.returnValue = "";
  wait();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      clearTimeout(timer);
      resolve(dialog.returnValue === "yes");
    };
  });
}
