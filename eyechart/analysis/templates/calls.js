// Finds the calls that an address means, and shows a call.
// A study's values enter the page only as text nodes.
"use strict";

const OUTCOMES = ["miss", "correct", "wrong", "unreadable", "truncated", "refused", "error", "unscored"];
const ROLES = { original: "original cases", adaptive: "ladders", copy: "altered copies", control: "blind controls", habit: "cases of a habit" };
const COPIES = { exact: "an exact copy", reduced: "a reduced copy", JPEG: "a JPEG copy" };
const LONG = 280; // characters; more are folded

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const { cards, cases, images, names, planned } = JSON.parse(byId("data").textContent);
for (const entry of cases) entry.factors = new Map(entry.factors);
const calls = cards.flat().map((call) => Object.assign(call, cases[call.case]));
const labels = {
  model: new Map(names.model),
  probe: new Map(names.probe),
  role: new Map(Object.entries(ROLES)),
  outcome: new Map([["miss", "any miss"]]),
};
const label = (name, value) => labels[name]?.get(value) ?? value;
const natural = new Intl.Collator("en", { numeric: true }).compare;
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const distinct = (values) => [...new Set(values)].filter((value) => value !== undefined);
const severalStudies = distinct(cases.map((entry) => entry.study)).length > 1;
const filtersOf = (address) => new URLSearchParams(address.split(/\?(.*)/s)[1]);
const addressOf = (filters) => `#calls?${new URLSearchParams(filters)}`.replace(/\?$/, "");
const easiestFirst = (a, b) => (a.hardness ?? -Number.MAX_VALUE) - (b.hardness ?? -Number.MAX_VALUE);
const callsAt = (address) => calls.filter(matcher(filtersOf(address)));

// A filter that is given several times allows any of its values. A range may be given from either end.
function matcher(query, keys = [...query.keys()]) {
  const factor = query.get("factor");
  const level = (call) => call.factors.get(factor);
  const ends = [query.get("from") ?? -Infinity, query.get("to") ?? Infinity].map(Number);
  const inRange = (call) => level(call) >= Math.min(...ends) && level(call) <= Math.max(...ends);
  const texts = (call) => [call.id, call.file, call.system, call.asked, call.reply, call.reasoning, call.wanted];
  const tests = {
    outcome: (call, value) => (value === "miss" ? !["correct", "unscored"].includes(call.outcome) : call.outcome === value),
    factor: (call, value) => call.factors.has(value),
    level: (call, value) => level(call) === value,
    from: inRange,
    to: inRange,
    search: (call, value) => (call.text ??= texts(call).join("\n").toLowerCase()).includes(value.trim().toLowerCase()),
  };
  const wanted = distinct(keys)
    .filter((key) => query.has(key))
    .map((key) => [query.getAll(key), Object.hasOwn(tests, key) ? tests[key] : (call, value) => String(call[key]) === value]);
  return (call) => wanted.every(([values, test]) => values.some((value) => test(call, value)));
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const link = (text, href) => Object.assign(element("a", "", text), { href });
const button = (className, content, onclick) => Object.assign(element("button", className, content), { type: "button", onclick });

// Returns the outline of a box or a point, which is given in fractions of the picture.
function outline(className, [left, top, right = left, bottom = top]) {
  const node = element("span", `place ${className}`);
  const sides = { left, top, width: Math.max(right - left, 0), height: Math.max(bottom - top, 0) };
  for (const side in sides) node.style[side] = `${100 * sides[side]}%`;
  return node;
}

// Returns one of a call's images. Those of its clean case come first, and the places are on the first of its own.
function framed(call, index, withPlaces = true) {
  const { src, width, height } = images[call.images[index]];
  const alt = `${imageTitle(call, index) || "The image"} of case ${call.id}`;
  const frame = element("span", "frame", Object.assign(element("img"), { src, width, height, alt }));
  frame.style.setProperty("--shape", width / height);
  if (withPlaces && index === call.clean) {
    frame.append(...call.regions.map((place) => outline("expected", place)));
    frame.append(...call.places.map((place) => outline(place.length > 2 ? "given" : "given point", place)));
  }
  return frame;
}

function imageTitle(call, index) {
  if (call.clean) return index < call.clean ? "Clean" : `As sent: ${call.level || "altered"}`;
  return call.images.length > 1 && `Image ${index + 1} of ${call.images.length}`;
}

// `among` gives the calls that an enlarged picture has before and after it.
function picture(call, index, among, withPlaces) {
  const image = images[call.images[index]];
  if (!image) return element("p", "quiet", image === null ? "The image could not be decoded." : "This page had no room for the image.");
  const zoom = button("zoom", framed(call, index, withPlaces), () => enlarge(among(), call, index));
  return Object.assign(zoom, { title: "Enlarge" });
}

function placesKey(call) {
  const key = (places, className, name) => places.length > 0 && element("span", `key ${className}`, name);
  return call.regions.length > 0 && element("span", "", key(call.regions, "expected", "expected"), key(call.places, "given", "the model's"));
}

function pictures(call, among) {
  const shown = call.images.map((_, index) => element("div", "", picture(call, index, among), call.clean > 0 && imageTitle(call, index)));
  const caption = element("figcaption", "", placesKey(call), call.credit);
  return shown.length > 0 && element("figure", "", element("div", "pictures", ...shown), caption);
}

// Returns where a JSON reply has each field that was missed. Of several with its name, it is the one with its value.
function missedInReply({ reply, missed }) {
  const pairs = missed.length ? [...(reply ?? "").matchAll(/"((?:[^"\\]|\\.){1,200})"\s*:\s*("(?:[^"\\]|\\.)*"|\[[^[\]{}]*\]|[\w.+-]*)/g)] : [];
  return missed.flatMap(([field, read]) => {
    const name = field.split(".").findLast((step) => !/^(\d+|#)$/.test(step))?.toLowerCase();
    const named = pairs.filter(([, key]) => key.toLowerCase() === name);
    const hasValue = ([, , value]) => [read, parseFloat(read)].some((form) => form == value.replaceAll('"', ""));
    const matches = named.length > 1 || (!read && field.includes(".")) ? named.filter(hasValue) : named;
    return matches.length === 1 ? [[matches[0].index, matches[0].index + matches[0][0].length]] : [];
  });
}

// Returns the same spans for a text that has a line for each field.
function missedInLines(text, { missed }) {
  const lines = missed.length ? [...(text ?? "").matchAll(/.+/g)] : [];
  return lines.filter(([line]) => missed.some(([field]) => line.startsWith(`${field}: `))).map((line) => [line.index, line.index + line[0].length]);
}

// Long text is folded, so that one reply cannot push the others off the screen. What is marked stays in sight.
function passage(text, spans) {
  const whole = element("div", "text");
  let done = 0;
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    if (start < done) continue;
    whole.append(text.slice(done, start), element("mark", "", text.slice(start, end)));
    done = end;
  }
  whole.append(text.slice(done));
  if (text.length <= LONG && text.split("\n").length <= 10) return whole;
  const marked = [...whole.children].map((mark) => mark.textContent).join(" … ");
  const start = [...(marked || text).replace(/\s+/g, " ").slice(0, LONG)].slice(0, LONG / 2).join("");
  return element("details", "", element("summary", "", element(marked ? "mark" : "span", "start text", `${start}…`)), whole);
}

// Each fact about a call gives its text, what stands for none, and the spans to mark.
const FACTS = {
  File: (call) => [call.file],
  Level: (call) => [call.level || (call.practice && "practice")],
  System: (call) => [call.system],
  Examples: (call) => [call.examples > 0 && `${count(call.examples, "worked example")} came first`],
  Prompt: (call) => [call.asked],
  Reasoning: (call) => [call.reasoning],
  Reply: (call) => [call.reply?.trim() && call.reply, call.reply === null ? "none was had" : "empty", missedInReply(call)],
  Read: (call) => [call.read, "nothing", missedInLines(call.read, call)],
  Reason: (call) => [call.reason],
  Expected: (call) => [call.wanted, "", missedInLines(call.wanted, call)],
  Graded: (call) => [call.by_rules !== call.outcome && `by the rules alone it is ${call.by_rules}`],
  Miss: (call) => [call.outcome === "wrong" && call.miss],
};

function facts(call, names = Object.keys(FACTS)) {
  const rows = names.map((name) => {
    const [text, otherwise, spans = []] = FACTS[name](call);
    const value = text ? passage(text, spans) : otherwise && element("span", "quiet", otherwise);
    return value && element("div", text?.length > 70 ? "long" : "", element("dt", "", name), element("dd", "", value));
  });
  return element("dl", "", ...rows);
}

const caseAddress = (call) => addressOf({ study: call.study, role: call.role, id: call.id });
const callAddress = (call) => `${caseAddress(call)}&${new URLSearchParams({ model: call.model, prompt: call.prompt, rep: call.rep })}`;
const outcomeOf = (call) => element("span", `outcome ${call.outcome}`, call.outcome);
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const modelOf = (call) => joined(severalStudies && call.study, label("model", call.model));
const about = (call) =>
  joined(
    modelOf(call),
    label("probe", call.probe),
    call.prompt !== "default" && `prompt ${call.prompt}`,
    call.rep > 0 && `rep ${call.rep}`,
    call.role === "control" && "blind control",
  );
const factorsOf = (call) => element("ul", "factors", ...[...call.factors].map(([name, level]) => element("li", "", `${name}: ${level}`)));
const original = (call) => call.of && link("The original", addressOf({ study: call.study, id: call.of }));

// Returns the card of a call, or of the halves of a pair. `counts` says whether a half is among those that were asked for.
function card(halves, counts, among) {
  const half = (call) =>
    element(
      "div",
      counts(call) ? "call" : "call aside",
      element("h3", "", outcomeOf(call), link(element("bdi", "", call.id), callAddress(call))),
      pictures(call, among),
      facts(call),
      factorsOf(call),
      element("p", "links", link("This case, all models", caseAddress(call)), original(call)),
      !counts(call) && element("p", "about", "The other half of the pair. It is not in the count."),
    );
  const className = halves.length > 1 ? "card pair" : halves[0].clean ? "card wide" : "card";
  const title = element("p", "about", joined(about(halves[0]), halves.length > 1 && "pair"));
  return Object.assign(element("article", className, title, element("div", "halves", ...halves.map(half))), { tabIndex: -1 });
}

// Returns one case's table, with a column for each model, and a line for each prompt. Boxes are drawn on each call's own picture.
function caseTable(caseCalls) {
  const [first] = caseCalls;
  const models = distinct(caseCalls.map(modelOf)).sort(natural);
  const reply = (call) =>
    element(
      "div",
      "call",
      element("h3", "", outcomeOf(call), link(caseCalls.some((other) => other.rep) ? `rep ${call.rep}` : "This call", callAddress(call))),
      call.regions.length > 0 && pictures(call, () => caseCalls),
      facts(call, ["Reasoning", "Reply", "Read", "Reason", "Graded", ...(call.missed.length ? ["Expected"] : []), "Miss"]),
    );
  const lines = distinct(caseCalls.map((call) => call.prompt)).sort(natural).flatMap((prompt) => {
    const asked = caseCalls.filter((call) => call.prompt === prompt).sort((a, b) => a.rep - b.rep);
    const title = element("th", "left", prompt !== "default" && prompt, facts(asked[0], ["System", "Examples", "Prompt"]));
    const cells = models.map((model) => asked.filter((call) => modelOf(call) === model).map(reply));
    return [
      element("tr", "", Object.assign(title, { colSpan: models.length })),
      element("tr", "", ...cells.map((replies) => element("td", "left", ...replies, !replies.length && "No call on this page."))),
    ];
  });
  const head = element("thead", "", element("tr", "", ...models.map((model) => element("th", "left", model))));
  const summary = element("div", "", element("h3", "", element("bdi", "", first.id)), facts({ ...first, missed: [] }, ["File", "Level", "Expected"]), factorsOf(first), original(first));
  const shared = element("div", "shared", !first.regions.length && pictures(first, () => caseCalls), summary);
  return element("article", "card case", shared, element("table", "", head, element("tbody", "", ...lines)));
}
