// The calls, the findings' examples and enlarged images. A study's values enter the page only as text nodes.
// The address holds the filters, so a link, a reload and the Back button all give the same view.
"use strict";

const BATCH = 24;
const OUTCOMES = ["miss", "correct", "wrong", "unreadable", "truncated", "refused", "error", "unscored"];
const ROLES = { original: "original cases", adaptive: "ladders", copy: "altered copies", control: "blind controls", habit: "cases of a habit" };
const SELECTS = ["study", "probe", "model", "prompt", "role", "outcome", "miss", "factor", "level"];
const CHIPS = { id: "case", rep: "rep", read: "read as", expected: "answer" }; // filters that only links set

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const { cards, cases, images, names, planned } = JSON.parse(byId("data").textContent);
for (const each of cases) each.factors = new Map(each.factors);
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
const severalStudies = distinct(cases.map((each) => each.study)).length > 1;
const filtersOf = (address) => new URLSearchParams(address.split(/\?(.*)/s)[1]);
const addressOf = (filters) => `#calls?${new URLSearchParams(filters)}`;
let filters = new URLSearchParams();
let matches;
let matching = [];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const link = (text, href) => Object.assign(element("a", "", text), { href });

// A filter that is given several times allows any of its values.
function matcher(query, keys = [...query.keys()]) {
  const level = (call) => call.factors.get(query.get("factor"));
  const texts = (call) => [call.id, call.file, call.system, call.asked, call.reply ?? "", call.reasoning];
  const tests = {
    outcome: (call, value) => (value === "miss" ? call.outcome !== "correct" : call.outcome === value),
    factor: (call, value) => call.factors.has(value),
    level: (call, value) => level(call) === value,
    from: (call, value) => Number(level(call)) >= Number(value),
    to: (call, value) => Number(level(call)) <= Number(value),
    search: (call, value) => texts(call).some((text) => text.toLowerCase().includes(value.trim().toLowerCase())),
  };
  const wanted = distinct(keys)
    .filter((key) => query.has(key))
    .map((key) => [query.getAll(key), Object.hasOwn(tests, key) ? tests[key] : (call, value) => String(call[key]) === value]);
  return (call) => wanted.every(([values, test]) => values.some((value) => test(call, value)));
}

function pictures(call) {
  const shown = call.images.map((place, at) => {
    if (place >= images.length) return element("p", "quiet", "This page had no room for the image.");
    if (!images[place]) return element("p", "quiet", "The image could not be decoded.");
    const which = call.images.length > 1 ? `Image ${at + 1} of ${call.images.length}` : "The image";
    const image = Object.assign(element("img"), { src: images[place].src, alt: `${which} of case ${call.id}` });
    image.dataset.copy = images[place].exact ? "an exact copy" : images[place].reduced ? "a reduced copy" : "a JPEG copy";
    return Object.assign(element("button", "zoom", image), { type: "button", title: "Enlarge" });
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

const caseAddress = (call) => addressOf({ study: call.study, role: call.role, id: call.id });
const callAddress = (call) => `${caseAddress(call)}&${new URLSearchParams({ model: call.model, prompt: call.prompt, rep: call.rep })}`;
const outcomeOf = (call) => element("span", `outcome ${call.outcome}`, call.outcome);
const replyRow = (call) => row("Reply", call.reply, call.reply === null ? "none was had" : "empty");

function half(call) {
  const factors = [...call.factors].map(([name, level]) => element("li", "", `${name}: ${level}`));
  const facts = element(
    "dl",
    "",
    row("File", call.file),
    row("System", call.system),
    row("Examples", call.examples > 0 && `${count(call.examples, "worked example")} came first`),
    row("Prompt", call.asked),
    row("Reasoning", call.reasoning),
    replyRow(call),
    row("Read", call.read, "nothing"),
    row("Reason", call.reason),
    row("Expected", call.wanted),
    row("Miss", call.outcome === "wrong" && call.miss),
  );
  const counted = matches(call);
  const original = call.of && link("The original", addressOf({ study: call.study, id: call.of }));
  return element(
    "div",
    counted ? "call" : "call aside",
    element("h3", "", outcomeOf(call), link(element("bdi", "", call.id), callAddress(call))),
    pictures(call),
    facts,
    element("ul", "factors", ...factors),
    element("p", "links", link("This case, all models", caseAddress(call)), original),
    !counted && element("p", "about", "The other half of the pair. It is not in the count."),
  );
}

function about(call) {
  const parts = [
    severalStudies && call.study,
    label("model", call.model),
    label("probe", call.probe),
    call.prompt !== "default" && `prompt ${call.prompt}`,
    call.rep > 0 && `rep ${call.rep}`,
    call.role === "control" && "blind control",
  ];
  return parts.filter(Boolean).join(" · ");
}

function card(halves) {
  const node = element(
    "article",
    halves.length > 1 ? "card pair" : "card",
    element("p", "about", about(halves[0]) + (halves.length > 1 ? " · pair" : "")),
    element("div", "halves", ...halves.map(half)),
  );
  node.tabIndex = -1;
  return node;
}

// A miss with its picture, if the finding's calls have one, and as near to a threshold as can be.
function showExample(finding) {
  const query = filtersOf(finding.querySelector(".own").getAttribute("href"));
  const nearness = (call) => 1 / (2 + Math.abs(call.factors.get(query.get("factor")) - finding.dataset.threshold)) || 0;
  const merit = (call) => 2 * (call.outcome !== "correct") + call.images.every((place) => images[place]) + nearness(call);
  const own = calls.filter(matcher(query));
  if (!own.length) return;
  const call = own.reduce((best, each) => (merit(each) > merit(best) ? each : best));
  const facts = element("dl", "", row("Prompt", call.asked), replyRow(call), row("Reason", call.reason), row("Expected", call.wanted));
  const title = element("p", "about", outcomeOf(call), link(`Example: ${about(call)}`, caseAddress(call)));
  finding.append(element("aside", "example", pictures(call), element("div", "", title, facts)));
}

// An option's value is a list in JSON, so that a link can choose several and an empty level differs from "All".
function fill(name, values) {
  const chosen = filters.getAll(name);
  const options = values.map((value) => new Option(label(name, value), JSON.stringify([value])));
  if (name !== "role") options.unshift(new Option("All", "[]"));
  if (!options.some((option) => option.value === JSON.stringify(chosen))) {
    options.push(new Option(chosen.map((value) => label(name, value)).join(" or "), JSON.stringify(chosen)));
  }
  byId(name).replaceChildren(...options);
  byId(name).value = JSON.stringify(chosen);
  byId(name).parentElement.hidden = options.length < (name === "role" ? 2 : ["miss", "factor"].includes(name) ? 2 : 3);
}

function fillForm(roles) {
  const sorted = (values) => distinct(values).sort((a, b) => a - b || natural(a, b));
  const near = calls.filter(matcher(filters, ["study", "probe", "role"]));
  for (const name of ["study", "probe", "model", "prompt"]) fill(name, sorted(calls.map((call) => call[name])));
  fill("role", roles);
  fill("outcome", OUTCOMES.filter((outcome) => outcome === "miss" || calls.some((call) => call.outcome === outcome)));
  fill("miss", sorted(near.map((call) => call.miss || undefined)));
  fill("factor", sorted(distinct(near.map((call) => call.factors)).flatMap((factors) => [...factors.keys()])));
  const levels = sorted(near.map((call) => call.factors.get(filters.get("factor"))));
  fill("level", levels);
  for (const name of ["from", "to", "search"]) {
    if (document.activeElement !== byId(name)) byId(name).value = filters.get(name) ?? "";
  }
  for (const [name, end] of [["from", levels[0]], ["to", levels.at(-1)]]) {
    byId(name).parentElement.hidden = !levels.length || levels.some(isNaN);
    byId(name).placeholder = end ?? "";
  }
  const chips = Object.keys(CHIPS).filter((name) => filters.has(name)).map((name) => {
    const chip = element("button", "", `${CHIPS[name]} ${filters.getAll(name).join(" or ")} ✕`);
    chip.title = "Remove this filter";
    chip.addEventListener("click", () => change(name, []));
    return chip;
  });
  byId("chips").replaceChildren(...chips);
}

function showMore() {
  const list = byId("cards");
  const added = matching.slice(list.children.length, list.children.length + BATCH).map(card);
  list.append(...added);
  const found = matching.flat().filter(matches);
  const shown = matching.slice(0, list.children.length).flat().filter(matches).length;
  const outcomes = OUTCOMES.map((outcome) => [outcome, found.filter((call) => call.outcome === outcome).length]);
  const parts = outcomes.filter(([, number]) => number).map(([outcome, number]) => `${number.toLocaleString("en")} ${outcome}`);
  const total = count(found.length, "call") + (calls.length < planned ? " on this page" : "");
  byId("status").textContent = found.length
    ? `${total}: ${parts.join(", ")}.${shown < found.length ? ` Showing ${shown.toLocaleString("en")}.` : ""}`
    : "No call on this page matches.";
  byId("more").hidden = list.children.length === matching.length;
  return added[0];
}

// Calls of one role at a time, so that a count here is the count in the tables.
function showCalls() {
  const present = new Set(calls.filter(matcher(filters, ["study", "probe", "id"])).map((call) => call.role));
  const roles = Object.keys(ROLES).filter((role) => present.has(role));
  if (roles.length && !roles.includes(filters.get("role"))) filters.set("role", roles[0]);
  fillForm(roles);
  matches = matcher(filters);
  // One case is shown without the other half of its pair, so that the models stand side by side.
  matching = filters.has("id") ? calls.filter(matches).map((call) => [call]) : cards.filter((halves) => halves.some(matches));
  if (filters.has("id")) matching.sort(([a], [b]) => natural(about(a), about(b)));
  byId("cards").replaceChildren();
  showMore();
}

function change(name, values) {
  const dependent = { probe: ["factor", "level", "from", "to", "id", "role"], factor: ["level", "from", "to"] };
  const dropped = name === "clear" ? [...filters.keys()] : [name, ...(dependent[name] ?? [])];
  for (const key of dropped) filters.delete(key);
  for (const value of values) filters.append(name, value);
  showCalls();
  history.replaceState(null, "", addressOf(filters));
}

function followAddress() {
  const id = location.hash.slice(1).split("?")[0];
  if (id === "calls" && location.hash.includes("?")) filters = filtersOf(location.hash);
  if (id === "calls" || !matches) showCalls();
  const target = id && byId(id);
  if (!target) return;
  target.closest("details")?.setAttribute("open", "");
  target.scrollIntoView();
}

function enlarge(image) {
  const copy = Object.assign(element("img", image.dataset.copy && "pixels"), { src: image.src, alt: image.alt });
  const [width, height] = [image.naturalWidth, image.naturalHeight];
  byId("stage").replaceChildren(copy);
  byId("size").textContent = image.dataset.copy ? `${width} × ${height} pixels, ${image.dataset.copy}` : "";
  byId("enlarged").showModal();
  const { clientWidth, clientHeight } = byId("stage");
  const fitted = Math.min(clientWidth, (clientHeight * width) / height);
  const widths = [1, 2, 4].map((times) => times * (image.dataset.copy ? fitted : Math.max(clientWidth, 720)));
  const closer = () => {
    copy.width = widths[0];
    widths.push(widths.shift());
  };
  byId("closer").onclick = copy.onclick = closer;
  closer();
}

// A table that is too wide for its place becomes a list of labelled cells, so that no figure is cut.
function fitTables() {
  const tables = all("table").filter((table) => table.offsetParent);
  for (const table of tables) table.classList.remove("stacked");
  const wide = tables.filter((table) => table.offsetWidth > table.parentElement.clientWidth);
  for (const table of wide) {
    const heads = [...table.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("td")) cell.dataset.label = heads[cell.cellIndex];
    table.classList.add("stacked");
  }
}

for (const name of SELECTS) byId(name).addEventListener("change", () => change(name, JSON.parse(byId(name).value)));
for (const name of ["from", "to", "search"]) {
  byId(name).addEventListener("input", () => change(name, byId(name).value ? [byId(name).value] : []));
}
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => change("clear", []));
byId("more").addEventListener("click", () => showMore().focus());
byId("close").addEventListener("click", () => byId("enlarged").close());
document.addEventListener("click", ({ target }) => {
  const button = target.closest(".zoom");
  if (button) enlarge(button.querySelector("img"));
});
document.addEventListener("toggle", fitTables, true);
addEventListener("resize", fitTables);
addEventListener("hashchange", followAddress);
addEventListener("beforeprint", () => {
  const closed = all("details:not([open])");
  for (const each of closed) each.open = true;
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});
byId("filters").hidden = false;
all(".finding").forEach(showExample);
fitTables();
followAddress();
addEventListener("load", () => location.hash && followAddress()); // the figures above now have their heights
