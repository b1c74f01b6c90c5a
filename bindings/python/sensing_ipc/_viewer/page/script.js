// Names and messages come from other processes: they reach the page through textContent alone.

const STATUS_INTERVAL_MS = 400;
const LINGER_MS = 5000; // How long a stream that has vanished stays on the page.

const token = new URLSearchParams(location.search).get("token");
const grid = document.querySelector("main");
const tiles = new Map();
let pictureIntervalMs = 100;

const request = (path, query = {}) => fetch(`${path}?${new URLSearchParams({ token, ...query })}`);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const pageIsVisible = () => new Promise(requestAnimationFrame);
const figure = (value, digits, unit) => (value === null ? "–" : `${value.toFixed(digits)} ${unit}`);

class Tile {
  #name;
  #frame = "";
  #pictureProblem = "";

  constructor(name) {
    this.#name = name;
    this.element = document.querySelector("template").content.firstElementChild.cloneNode(true);
    this.#part("h2").textContent = this.#part("h2").title = name;
    this.#part(".screen").onclick = () => this.element.classList.toggle("enlarged");
    grid.append(this.element);
    this.#keepDrawing();
  }

  show(facts) {
    this.lastSeen = performance.now();
    this.showState(facts.state);
    const layout = [facts.size?.join("×"), facts.format, facts.memory];
    this.#part(".layout").textContent = layout.filter(Boolean).join(" · ");
    this.#part(".problem").textContent = facts.problem || this.#pictureProblem;
    this.#part(".rate").textContent = figure(facts.rate_hz, 1, "Hz");
    this.#part(".latency").textContent = figure(facts.latency_ms, 2, "ms");
    this.#part(".latency").title = facts.latency_since ? `From ${facts.latency_since} to here` : "";
    for (const count of ["dropped", "lost"]) {
      this.#part(`.${count}`).textContent = facts[count];
      this.#part(`.${count}`).classList.toggle("counted", facts[count] > 0);
    }
  }

  showState(state) {
    this.element.dataset.state = this.#part(".state").textContent = state;
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  // One request at a time, so that a slow link gets fewer pictures and never older ones.
  async #keepDrawing() {
    while (this.element.isConnected) {
      const due = sleep(pictureIntervalMs);
      const { width, top, bottom } = this.#part(".screen").getBoundingClientRect();
      if (width > 0 && bottom > 0 && top < innerHeight) {
        await this.#draw(Math.ceil((width * devicePixelRatio) / 160) * 160).catch(() => sleep(1000));
      }
      await due;
      await pageIsVisible();
    }
  }

  async #draw(side) {
    const response = await request("picture", { name: this.#name, side, after: this.#frame });
    this.#pictureProblem = response.status === 422 ? await response.text() : "";
    if (response.status !== 200) return;
    const canvas = this.#part("canvas");
    const isPicture = response.headers.get("Content-Type") === "image/jpeg";
    if (isPicture) {
      const bitmap = await createImageBitmap(await response.blob());
      [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
      bitmap.close();
    }
    this.#part("pre").textContent = isPicture ? "" : await response.text();
    canvas.hidden = !isPicture;
    this.#frame = response.headers.get("X-Frame");
  }
}

function showStreams(streams) {
  const asked = performance.now();
  streams.forEach((facts, place) => {
    if (!tiles.has(facts.name)) tiles.set(facts.name, new Tile(facts.name));
    tiles.get(facts.name).show(facts);
    tiles.get(facts.name).element.style.order = place;
  });
  for (const [name, tile] of tiles) {
    if (tile.lastSeen < asked) tile.showState("gone");
    if (tile.lastSeen < asked - LINGER_MS) {
      tile.element.remove();
      tiles.delete(name);
    }
  }
  const live = streams.filter((facts) => facts.state === "live").length;
  return streams.length ? `${live} of ${streams.length} streams live` : "Waiting for a stream";
}

for (;;) {
  const status = await request("streams").then((response) => response.json()).catch(() => null);
  pictureIntervalMs = status?.interval_ms ?? 1000;
  document.body.classList.toggle("offline", !status);
  document.querySelector("#summary").textContent = status
    ? showStreams(status.streams)
    : "The viewer does not answer. If it was restarted, open its new address.";
  if (!status) tiles.forEach((tile) => tile.showState("unknown"));
  await sleep(STATUS_INTERVAL_MS);
  await pageIsVisible();
}
