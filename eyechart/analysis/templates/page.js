// The gallery. Every value from a study enters the page as a text node, never as markup.
"use strict";

const BATCH = 24;
const OUTCOMES = ["correct", "wrong", "unreadable", "truncated", "refused", "error"];
const byId = (id) => document.getElementById(id);
const { cards, cases, images } = JSON.parse(byId("calls").textContent);
const calls = cards.flat();
for (const call of calls) {
  const { factors, ...rest } = cases[call.case];
  Object.assign(call, rest, { factors: new Map(factors) });
}

const form = byId("filters");
const list = byId("cards");
const more = byId("more");
const fields = ["study", "probe", "model", "prompt", "outcome"];
const natural = new Intl.Collator("en", { numeric: true }).compare;
const byLevel = (a, b) => a - b || natural(a, b);
const byOutcome = (a, b) => OUTCOMES.indexOf(a) - OUTCOMES.indexOf(b);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
let matching = [];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// An option's value is its text after one character, so that an empty level differs from "All".
function fill(select, values, order) {
  const chosen = select.value;
  const distinct = [...new Set(values)].filter((value) => value !== undefined).sort(order);
  select.replaceChildren(select.options[0], ...distinct.map((value) => new Option(value, `=${value}`)));
  select.value = distinct.includes(chosen.slice(1)) ? chosen : "";
  return distinct.length;
}

const allows = (name, value) => !byId(name).value || (value !== undefined && byId(name).value === `=${value}`);

function fillFactors() {
  const near = calls.filter((call) => allows("study", call.study) && allows("probe", call.probe));
  byId("factor").disabled = !fill(byId("factor"), near.flatMap((call) => [...call.factors.keys()]), natural);
  const factor = byId("factor").value;
  const levels = factor ? near.map((call) => call.factors.get(factor.slice(1))) : [];
  byId("level").disabled = !fill(byId("level"), levels, byLevel);
}

function matcher() {
  const wanted = fields.map((name) => [name, byId(name).value]).filter(([, value]) => value);
  const [factor, level] = [byId("factor").value, byId("level").value];
  const words = byId("search").value.trim().toLowerCase();
  const texts = (call) => [call.id, call.file, call.system, call.asked, call.reply ?? "", call.reasoning];
  return (call) =>
    wanted.every(([name, value]) => call[name] === value.slice(1)) &&
    (!factor || call.factors.has(factor.slice(1))) &&
    (!level || call.factors.get(factor.slice(1)) === level.slice(1)) &&
    (!words || texts(call).some((text) => text.toLowerCase().includes(words)));
}

function pictures(call) {
  const shown = call.images.map((place, at) => {
    if (!images[place]) return element("p", "quiet", "The image could not be decoded.");
    const which = call.images.length > 1 ? `Image ${at + 1} of ${call.images.length}` : "The image";
    return Object.assign(element("img"), { src: images[place], alt: `${which} of case ${call.id}` });
  });
  const credit = call.credit && element("figcaption", "", call.credit);
  return shown.length > 0 && element("figure", "", element("div", "pictures", ...shown), credit);
}

// Long text is folded, so that one reply cannot push the others off the screen.
function passage(text) {
  const whole = element("div", "text", text);
  if (text.length <= 280 && text.split("\n").length <= 6) return whole;
  const start = [...text.replace(/\s+/g, " ")].slice(0, 140).join("");
  return element("details", "", element("summary", "", element("span", "start text", `${start}…`)), whole);
}

function row(name, text, otherwise) {
  const value = text ? passage(text) : otherwise && element("span", "quiet", otherwise);
  return value && element("div", text?.length > 70 ? "long" : "", element("dt", "", name), element("dd", "", value));
}

function half(call) {
  const factors = [...call.factors].map(([name, level]) => element("li", "", `${name}: ${level}`));
  const outcome = element("span", `outcome ${call.outcome}`, call.outcome);
  const facts = element(
    "dl",
    "",
    row("File", call.file),
    row("System", call.system),
    row("Examples", call.examples > 0 && `${count(call.examples, "worked example")} came first`),
    row("Prompt", call.asked),
    row("Reasoning", call.reasoning),
    row("Reply", call.reply, call.reply === null ? "none was had" : "empty"),
    row("Read", call.read, "nothing"),
    row("Reason", call.reason),
    row("Expected", call.expected),
  );
  const title = element("h3", "", outcome, element("bdi", "", call.id));
  return element("div", "call", title, pictures(call), facts, element("ul", "factors", ...factors));
}

function card(halves) {
  const [call] = halves;
  const about = [
    !byId("study").parentElement.hidden && call.study,
    call.model,
    call.probe,
    call.prompt !== "default" && `prompt ${call.prompt}`,
    call.rep > 0 && `rep ${call.rep}`,
    call.control && `${call.control} control`,
    halves.length > 1 && "pair",
  ];
  const node = element(
    "article",
    halves.length > 1 ? "card pair" : "card",
    element("p", "about", about.filter(Boolean).join(" · ")),
    element("div", "halves", ...halves.map(half)),
  );
  node.tabIndex = -1;
  return node;
}

function showMore() {
  const added = matching.slice(list.children.length, list.children.length + BATCH).map(card);
  list.append(...added);
  const shown = matching.slice(0, list.children.length).flat().length;
  byId("status").textContent = matching.length
    ? `Showing ${shown.toLocaleString("en")} of ${count(matching.flat().length, "call")}`
    : "No call on this page matches.";
  more.hidden = list.children.length === matching.length;
  return added[0];
}

function filter() {
  fillFactors();
  const matches = matcher();
  matching = cards.filter((halves) => halves.some(matches));
  list.replaceChildren();
  showMore();
}

for (const name of fields) {
  const choices = fill(byId(name), calls.map((call) => call[name]), name === "outcome" ? byOutcome : natural);
  byId(name).parentElement.hidden = choices < 2 && (name === "study" || name === "prompt");
}
for (const select of form.querySelectorAll("select")) select.addEventListener("change", filter);
byId("search").addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  form.reset();
  filter();
});
more.addEventListener("click", () => showMore().focus());
form.hidden = false;
filter();
