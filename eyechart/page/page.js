// Shows the server's screen, and sends back one answer to it. Whatever a study holds is set as text.
"use strict";

const $ = (id) => document.getElementById(id);
const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HINTS = { point: "Click the place.", box: "Drag a box.", boxes: "Drag each box, and then answer." };
const ARROWS = " Or move with the arrow keys, finely with Shift, and press Space to mark a point or a corner.";
const GONE =
  "eyechart is not running, so nothing more can be saved. Your earlier answers are kept. " +
  "Start it again, with --resume if it was a run or a judgment, and use the page that it opens.";

let shown = null; // the screen
let since = null; // when its pictures appeared; null while no answer is taken
let covered = true; // whether an intro stands in front of it
let loaded = new Map(); // the images of this screen and the next, by name
let actions = []; // each [key, text, function]
let places = [], corner = null, cursor = null; // in fractions of the marked picture

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function button(key, text, act, note) {
  // The second click of a double click would answer a picture that nobody has seen.
  const onclick = (event) => (event.pointerType === "mouse" && event.detail > 1 && performance.now() - since < 250) || act();
  const name = KEY_NAMES[key] || (key.length > 1 ? key : key.toUpperCase());
  const keys = key && name !== text.toUpperCase() ? [make("kbd", {}, name), " "] : [];
  return make("button", { onclick }, ...keys, text, ...(note ? [make("small", {}, note)] : []));
}

async function exchange(answer) {
  const seconds = (performance.now() - since) / 1000;
  const body = answer && JSON.stringify({ ...answer, number: shown.number, seconds, pixel_ratio: devicePixelRatio });
  since = null;
  document.body.ariaBusy = true;
  try {
    const response = await fetch("screen", body ? { method: "POST", body } : {}).catch(() => {
      throw new Error(GONE);
    });
    if (!response.ok) throw new Error(await response.text());
    await show(await response.json());
  } catch (error) {
    $("problem").textContent = error.message;
    $("main").hidden = true;
  }
  document.body.ariaBusy = false;
}

function send(answer) {
  if (since !== null) exchange(answer);
}

function load(name) {
  if (!loaded.has(name)) {
    const image = make("img", { src: name, alt: "The picture to look at", draggable: false });
    loaded.set(name, image.decode().then(() => image, () => null));
  }
  return loaded.get(name);
}

async function show(screen) {
  const images = await Promise.all(screen.images.map(load));
  if (images.includes(null)) throw new Error("A picture could not be loaded. See eyechart's terminal.");
  shown = screen;
  const [done, total, count] = screen.progress;
  Object.assign($("progress"), { max: total || 1, value: done, hidden: !total });
  $("title").textContent = screen.title;
  $("count").textContent = count;
  $("prompt").textContent = screen.prompt;
  $("intro").textContent = screen.intro;
  $("problem").textContent = screen.late ? "That one was answered in another tab. This is the next." : screen.problem;
  const figures = images.map((image, place) => {
    const caption = images.length > 1 ? [make("figcaption", {}, `image ${place + 1}`)] : [];
    return make("figure", {}, images.indexOf(image) < place ? image.cloneNode() : image, ...caption);
  });
  $("stage").replaceChildren(...figures);
  const across = Math.ceil(Math.sqrt(images.length));
  $("stage").style.setProperty("--across", across);
  $("stage").style.setProperty("--down", Math.ceil(images.length / across));
  $("texts").replaceChildren(
    ...screen.texts.flatMap(([heading, text]) => [...(heading ? [make("h2", {}, heading)] : []), make("p", {}, text)]),
  );
  showControls(screen);
  cover(covered && Boolean(screen.intro));
  loaded = new Map([...screen.images, ...screen.upcoming].map((name) => [name, load(name)]));
}

function showControls({ buttons, entry, problem, ...screen }) {
  const longest = Math.max(0, ...buttons.map(({ text, note }) => text.length + note.length));
  $("buttons").className = entry || longest > 40 ? "long" : longest < 3 ? "short" : "";
  $("buttons").replaceChildren(
    ...buttons.map(({ key, text, note }, place) => button(key, text, () => send({ button: place }), note)),
  );
  $("typed").hidden = !["text", "count"].includes(entry);
  $("typing").hidden = $("typed").hidden && entry !== "boxes";
  $("typed").inputMode = entry === "count" ? "numeric" : "text";
  if (!problem) $("typed").value = "";
  $("hint").textContent = entry in HINTS ? HINTS[entry] + (matchMedia("(pointer: coarse)").matches ? "" : ARROWS) : "";
  const asking = (action) => screen.actions.includes(action) && (() => send({ action }));
  actions = [
    ["Ctrl+Z", "Undo", asking("undo")],
    ["Escape", "Skip", asking("skip")],
    ["", "Edit", screen.draft && (() => (($("typed").value = screen.draft), $("typed").focus()))],
    [entry || buttons.length ? "" : "Enter", "Finish", asking("finish")],
    ["Escape", "Take a break", screen.intro && (() => cover(true))],
    ["Backspace", "Remove box", entry === "boxes" && (() => (places.pop(), drawMarks()))],
    ["", "Zoom", !screen.exact && screen.images.length && (() => resize(!$("stage").className))],
  ].filter(([, , act]) => act);
  $("actions").replaceChildren(...actions.map((action) => button(...action)));
  places = [];
  corner = cursor = null;
  if (entry in HINTS) listen(marked());
}

function cover(on) {
  covered = on;
  $("cover").hidden = !on;
  $("main").hidden = on;
  resize(shown.exact);
  $("texts").scrollTop = 0;
  document.activeElement.blur();
  $(on ? "begin" : "typed").focus();
  since = on ? null : performance.now();
}

// With `exact`, a pixel of a picture is one pixel of the screen, whatever the browser's zoom.
function resize(exact) {
  const stage = $("stage");
  stage.className = exact ? "exact" : "";
  for (const image of stage.querySelectorAll("img")) {
    image.style.width = exact ? `${image.naturalWidth / devicePixelRatio}px` : "";
    image.style.height = exact ? `${image.naturalHeight / devicePixelRatio}px` : "";
  }
  const middle = stage.children.length === 1 ? 0.5 : 0;
  stage.scrollTo(middle * (stage.scrollWidth - stage.clientWidth), middle * (stage.scrollHeight - stage.clientHeight));
}

const marked = () => $("stage").children[shown.marked];
const within = (share) => Math.min(Math.max(share, 0), 1);
const between = ([x, y], [u, v]) => [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];

function listen(figure) {
  const placeOf = (event) => {
    const { left, top, width, height } = figure.getBoundingClientRect();
    return [within((event.clientX - left) / width), within((event.clientY - top) / height)];
  };
  figure.className = shown.entry;
  drawMarks();
  if (shown.entry === "point") {
    figure.onpointerup = (event) => event.button || mark(placeOf(event));
    return;
  }
  // A quick drag would otherwise count as a flick, which swallows the next tap.
  figure.addEventListener("touchmove", (event) => event.preventDefault());
  figure.onpointerdown = (event) => {
    if (event.button) return;
    figure.setPointerCapture(event.pointerId);
    corner = placeOf(event);
  };
  figure.onpointermove = (event) => corner && ((cursor = placeOf(event)), drawMarks());
  figure.onpointerup = (event) => corner && ((cursor = null), mark(placeOf(event)));
}

// Marks a point, or one corner of a box. A box under three pixels across is taken for a slip, and dropped.
function mark(point) {
  if (shown.entry === "point") return send({ places: [point] });
  const box = corner && between(corner, point);
  const { width, height } = marked().getBoundingClientRect();
  corner = corner ? null : point;
  if (box && (box[2] - box[0]) * width >= 3 && (box[3] - box[1]) * height >= 3) places.push(box);
  drawMarks();
  if (shown.entry === "box" && places.length) send({ places });
}

function drawMarks() {
  const offered = shown.buttons.flatMap(({ boxes, key }) => boxes.map((box) => [box, key]));
  const drawn = [...places, ...(corner && cursor ? [between(corner, cursor)] : [])].map((box) => [box, ""]);
  const pointer = cursor ? [[[...cursor, ...cursor], "", "cursor"]] : [];
  marked().querySelectorAll(".mark").forEach((element) => element.remove());
  for (const [[left, top, right, bottom], text, kind = ""] of [...offered, ...drawn, ...pointer]) {
    const element = make("span", { className: `mark ${kind}` }, text);
    element.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    marked().append(element);
  }
}

function move([across, down], pixels) {
  const { width, height } = marked().getBoundingClientRect();
  const [x, y] = cursor || [0.5, 0.5];
  cursor = [within(x + (across * pixels) / width), within(y + (down * pixels) / height)];
  drawMarks();
  marked().lastChild.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function submit() {
  if (shown.entry === "boxes") send({ places });
  else if ($("typed").value.trim()) send({ text: $("typed").value });
}

// Returns what a key does, if it is one of this screen's.
function actionOf(event) {
  const plain = event.key.length > 1 ? event.key : event.key.toLowerCase();
  const key = event.ctrlKey || event.metaKey ? `Ctrl+${plain.toUpperCase()}` : plain;
  if (event.target.tagName === "BUTTON" && ["Enter", " "].includes(key)) return null;
  if (shown.entry in HINTS && key in STEPS) return () => move(STEPS[key], event.shiftKey ? 1 / devicePixelRatio : 10);
  if (event.repeat && !$("typed").value) return () => {}; // a key that is held down answers nothing
  if (shown.entry in HINTS && key === " " && cursor) return () => mark(cursor);
  if (key === "Enter" && !event.shiftKey && !$("typing").hidden) return submit;
  if ($("typed").value && key !== "Escape") return null;
  const place = shown.buttons.findIndex((choice) => choice.key === key);
  return place >= 0 ? () => send({ button: place }) : actions.find(([shortcut]) => shortcut === key)?.[2];
}

addEventListener("keydown", (event) => {
  const act = since !== null && !event.altKey && !event.isComposing && actionOf(event);
  if (act) {
    event.preventDefault();
    act();
  }
});
addEventListener("resize", () => shown && resize(Boolean($("stage").className)));
$("begin").onclick = () => cover(false);
$("send").onclick = submit;
exchange();
