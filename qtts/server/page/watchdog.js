// Tells a frozen server from a slow one, which still sends heartbeats or answers at /health.

import { announce, write } from "./dom.js";

const ASK_AFTER = 5, WARN_AFTER = 15; // seconds of quiet
const WARNING = "The server has stopped answering. The page will carry on if it comes back.";

class Watchdog {
  expectsHeartbeats = false;
  #quiet = 0;
  #ended = new AbortController();
  // Counting ticks leaves out the time for which the computer slept.
  #timer = setInterval(() => this.#tick(), 1000);

  constructor(notices) {
    this.line = notices.silence;
  }

  #tick() {
    this.#quiet += 1;
    if (this.#quiet % ASK_AFTER === 0 && this.#quiet < WARN_AFTER && !this.expectsHeartbeats) {
      fetch("health", { signal: this.#ended.signal }).then(({ ok }) => ok && this.heard(), () => {});
    }
    if (this.#quiet >= WARN_AFTER) announce(this.line, WARNING);
  }

  heard() {
    if (this.#quiet >= WARN_AFTER) write(this.line, "");
    this.#quiet = 0;
  }

  end() {
    clearInterval(this.#timer);
    this.#ended.abort();
    this.heard();
  }
}

export async function watched(notices, work) {
  const watchdog = new Watchdog(notices);
  try {
    return await work(watchdog);
  } finally {
    watchdog.end();
  }
}
