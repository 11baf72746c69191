// Runs the list of calls and its filters, shows the pictures of ladders and findings, and follows links.
// The address holds the filters. Each step of the history also holds the reader's place, and all that moves it.

const BATCH = 24;
const PHONE = 640; // pixels: on a screen no wider, the filters begin folded
const MOST_REPLIES = 12; // under a verdict
const SELECTS = ["study", "probe", "model", "prompt", "role", "outcome", "miss", "factor", "level"];
const TYPED = ["from", "to", "search"];
const CHIPS = { id: "case", read: "read as", expected: "answer", role: "calls on", search: "text" };

let filters;
let counts; // whether a call meets the filters
let resting; // the timer that waits for scrolling to stop
let matching = []; // the cards that have such a call

// Shows a miss with its picture, if the finding's calls have one, and as near to a threshold as can be.
function showExample(finding) {
  const address = finding.querySelector(".own").hash;
  const factor = filtersOf(address).get("factor");
  const nearness = (call) => 1 / (2 + Math.abs(call.factors.get(factor) - finding.dataset.threshold)) || 0;
  const merit = (call) => 2 * (call.outcome !== "correct") + call.images.every((place) => images[place]) + nearness(call);
  const candidates = callsAt(address);
  if (!candidates.length) return;
  const call = candidates.reduce((best, other) => (merit(other) > merit(best) ? other : best));
  const title = element("p", "about", outcomeOf(call), link(`Example: ${about(call)}`, caseAddress(call)));
  const caption = element("div", "", title, facts(call, ["Level", "Prompt", "Reply", "Reason", "Expected"]));
  finding.append(element("aside", "example", pictures(call, () => candidates.sort(easiestFirst)), caption));
}

// Shows the pictures of one level, with a whole number of the screen's pixels for each of theirs.
function showLevel(place, among) {
  const [call] = callsAt(place.dataset.calls);
  const shown = (call?.images ?? []).map((image, index) => {
    const zoom = picture(call, index, among, false);
    const { width, height, copy } = images[image] ?? {};
    const dots = Math.min(Math.round((Math.min(innerWidth, 512) * devicePixelRatio) / width), Math.round(devicePixelRatio)) || 1;
    zoom.firstChild.style?.setProperty("--width", `${(width * dots) / devicePixelRatio}px`);
    const size = copy && element("span", "quiet", `${width} × ${height} px${copy === "exact" ? "" : `, ${COPIES[copy]}`}`);
    const title = element("figcaption", "", index < call.clean ? "Clean" : link(place.textContent, place.dataset.calls), size);
    return element("figure", "", title, zoom, index === call.images.length - 1 && facts(call, ["Prompt", "Reply", "Expected"]));
  });
  place.replaceWith(...shown);
}

function showReplies(place) {
  const replies = callsAt(place.dataset.calls);
  const tile = (call) => element("div", "call", pictures(call, () => replies), outcomeOf(call), facts(call, ["Reply", "Expected"]), element("div", "quiet", passage(call.asked, [])));
  place.replaceWith(element("div", "replies", ...replies.slice(0, MOST_REPLIES).map(tile)));
}

function chooseLane(tab) {
  const ladder = tab.closest(".ladder");
  for (const part of ladder.querySelectorAll("[data-lane]")) part.classList.toggle("chosen", part.dataset.lane === tab.id);
  const lane = ladder.querySelector(".lane.chosen");
  const among = () => callsAt(lane.querySelector(".own").hash).sort(easiestFirst);
  for (const place of lane.querySelectorAll(".level")) showLevel(place, among);
  lane.querySelectorAll(".verdict-calls").forEach(showReplies);
}

// An option's value is a list in JSON, so that a link can choose several and an empty level differs from "All".
function fill(name, values, chosen = filters.getAll(name)) {
  const options = values.map((value) => new Option(label(name, value), JSON.stringify([value])));
  if (name !== "role") options.unshift(new Option("All", "[]"));
  if (!options.some((option) => option.value === JSON.stringify(chosen))) {
    options.push(new Option(chosen.map((value) => label(name, value)).join(" or "), JSON.stringify(chosen)));
  }
  byId(name).replaceChildren(...options);
  byId(name).value = JSON.stringify(chosen);
  byId(name).parentElement.hidden = options.length < (["role", "miss", "factor"].includes(name) ? 2 : 3);
}

function fillForm(roles, role) {
  const sorted = (values) => distinct(values).sort((a, b) => a - b || natural(a, b));
  const isNear = matcher(filters, ["study", "probe"]);
  const near = calls.filter((call) => call.role === role && isNear(call));
  for (const name of ["study", "probe", "model", "prompt"]) fill(name, sorted(calls.map((call) => call[name])));
  fill("role", roles, [role]);
  fill("outcome", OUTCOMES.filter((outcome) => outcome === "miss" || calls.some((call) => call.outcome === outcome)));
  fill("miss", sorted(near.map((call) => call.miss || undefined)));
  fill("factor", sorted(distinct(near.map((call) => call.factors)).flatMap((factors) => [...factors.keys()])));
  const levels = sorted(near.map((call) => call.factors.get(filters.get("factor"))));
  fill("level", levels);
  for (const name of TYPED) if (byId(name).value !== filters.get(name)) byId(name).value = filters.get(name) ?? "";
  for (const [name, end] of [["from", levels[0]], ["to", levels.at(-1)]]) {
    byId(name).parentElement.hidden = !levels.length || levels.some(isNaN);
    byId(name).placeholder = end ?? "";
  }
  // A filter that has a field shows as a chip only while the fields are folded.
  const chips = distinct(filters.keys()).filter((name) => !(SELECTS.includes(name) && byId(name).parentElement.hidden)).map((name) => {
    const values = name === "practice" ? [] : filters.getAll(name).map((value) => label(name, value));
    const chip = button([...SELECTS, ...TYPED].includes(name) ? "of-field" : "", `${CHIPS[name] ?? name} ${values.join(" or ")} ✕`, () => change(name, []));
    return Object.assign(chip, { title: "Remove this filter" });
  });
  byId("chips").replaceChildren(...chips);
}

function showStatus(matches, shown) {
  const numbers = OUTCOMES.map((outcome) => [outcome, matches.filter((call) => call.outcome === outcome).length]);
  const parts = numbers.filter(([, number]) => number).map(([outcome, number]) => `${number.toLocaleString("en")} ${outcome}`);
  const total = count(matches.length, "call") + (calls.length < planned ? " on this page" : "");
  byId("status").textContent = matches.length
    ? `${total}: ${parts.join(", ")}.${shown < matches.length ? ` Showing ${shown.toLocaleString("en")}.` : ""}`
    : "No call on this page matches.";
}

function showMore(number = BATCH) {
  const list = byId("cards");
  const matches = matching.flat().filter(counts);
  const added = matching.slice(list.children.length, list.children.length + number).map((halves) => card(halves, counts, () => matches));
  list.append(...added);
  showStatus(matches, matching.slice(0, list.children.length).flat().filter(counts).length);
  byId("more").hidden = list.children.length === matching.length;
  return added[0];
}

const withFilter = (name, value) => new URLSearchParams([...[...filters].filter(([key]) => key !== name), [name, value]]);

// Shows the calls of one role at a time, so that a count here is the count in the tables. Those of the others are linked.
function showCalls(address, number) {
  filters = filtersOf(address);
  const present = new Set(calls.filter(matcher(filters, ["study", "probe", "id"])).map((call) => call.role));
  const roles = Object.keys(ROLES).filter((role) => present.has(role));
  const role = filters.get("role") ?? roles[0] ?? "original";
  fillForm(roles, role);
  const meets = matcher(filters, [...filters.keys()].filter((key) => key !== "role"));
  const met = calls.filter(meets);
  const hints = roles.map((other) => [other, met.filter((call) => call.role === other).length]).filter(([other, number]) => number && other !== role);
  byId("elsewhere").replaceChildren(...hints.map(([other, number]) => link(`${count(number, "call")} on ${ROLES[other]} ${number > 1 ? "match" : "matches"}, counted apart`, addressOf(withFilter("role", other)))));
  counts = (call) => call.role === role && meets(call);
  const ofRole = met.filter((call) => call.role === role);
  matching = filters.has("id") ? ofRole.map((call) => [call]) : cards.filter((halves) => halves.some(counts));
  // The calls of one probe go from its easiest level on.
  if (filters.has("probe") || filters.has("factor")) matching.sort(([a], [b]) => easiestFirst(a, b));
  byId("cards").replaceChildren();
  byId("to-calls").href = addressOf(filters);
  if (!ofRole.length || !filters.has("id") || ![...filters.keys()].every((key) => ["study", "role", "id"].includes(key))) return showMore(number);
  const shown = distinct(ofRole.map((call) => call.same)).map((same) => calls.filter((call) => call.same === same && call.role === role));
  byId("cards").append(...shown.map(caseTable));
  byId("more").hidden = true;
  showStatus(shown.flat(), Infinity);
  fitTables();
}

// Another study, probe or factor keeps only those of the other filters that leave some calls.
function change(name, values) {
  const dependent = name === "factor" ? ["level", "from", "to"] : [];
  const others = distinct(filters.keys()).filter((key) => name !== "clear" && ![name, ...dependent].includes(key));
  let query = values.map((value) => [name, value]);
  for (const key of others.sort((a, b) => (b === "factor") - (a === "factor"))) {
    const wider = [...query, ...filters.getAll(key).map((value) => [key, value])];
    if (!["study", "probe", "role"].includes(name) || calls.some(matcher(new URLSearchParams(wider)))) query = wider;
  }
  showCalls(addressOf(query));
  remember(addressOf(query));
}

function remember(address = location.href) {
  if (byId("enlarged").open) return;
  const [lanes, open] = [".tab.chosen", "details[id][open]"].map((selector) => all(selector).map((node) => node.id));
  history.replaceState({ calls: addressOf(filters), cards: byId("cards").children.length, lanes, open, top: scrollY }, "", address);
}

// A step that was visited is put back as it was. A new one shows what its address names.
function followAddress() {
  const [{ state }, id] = [history, location.hash.slice(1).split("?")[0]];
  byId("enlarged").close();
  const target = !state && id && byId(id);
  const address = state?.calls ?? (id === "calls" ? location.hash : addressOf(filters));
  if (!filters || target === byId("calls") || address !== addressOf(filters) || state?.cards > byId("cards").children.length) showCalls(address, state?.cards || BATCH);
  if (state) {
    for (const details of all("details[id]")) details.open = state.open.includes(details.id);
    state.lanes.map(byId).filter(Boolean).forEach(chooseLane);
  } else if (target) {
    if (id === "calls") byId("fields").open = innerWidth > PHONE && !filters.has("id");
    if (target.matches(".tab")) chooseLane(target);
    target.closest("details")?.setAttribute("open", "");
  }
  showDetails();
  if (target) {
    const start = Object.assign(target.closest(".ladder") ?? target, { tabIndex: -1 });
    start.focus({ preventScroll: true });
    start.scrollIntoView();
  } else if (state) scrollTo(0, state.top);
  remember();
}

// A table that is too wide for its place becomes a list of labelled cells, so that no figure is cut.
function fitTables() {
  const tables = all("table").filter((table) => !table.closest("details:not([open])"));
  for (const table of tables) table.classList.remove("stacked");
  const wide = tables.filter((table) => table.getBoundingClientRect().right > table.parentElement.getBoundingClientRect().right + 1);
  for (const table of wide) {
    const heads = [...table.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("td")) cell.dataset.label = heads[cell.cellIndex];
    table.classList.add("stacked");
  }
}

// What is folded gets its examples and its layout when it is opened.
function showDetails() {
  for (const finding of all(".finding:not(.seen, details:not([open]) *)")) {
    finding.classList.add("seen");
    showExample(finding);
  }
  fitTables();
}

for (const name of SELECTS) byId(name).addEventListener("change", () => change(name, JSON.parse(byId(name).value)));
for (const name of TYPED) byId(name).addEventListener("input", () => change(name, byId(name).value ? [byId(name).value] : []));
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => change("clear", []));
byId("more").addEventListener("click", () => {
  showMore().focus();
  remember();
});
// The browser would do nothing for a link to the address that it is at, and would scroll before a target is shown.
document.addEventListener("click", (event) => {
  const address = event.target.closest("a[href^='#']")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  remember();
  history[byId("enlarged").open ? "replaceState" : "pushState"](null, "", address);
  followAddress();
});
addEventListener("popstate", followAddress);
document.addEventListener("toggle", ({ target }) => {
  if (!target.id || document.documentElement.matches(".paper")) return;
  showDetails();
  remember();
}, true);
addEventListener("scroll", () => {
  clearTimeout(resting);
  resting = setTimeout(remember, 150);
});
addEventListener("resize", fitTables);
// The class gives the page a sheet's width and type, so that its tables can be fitted before they are printed.
addEventListener("beforeprint", () => {
  const closed = all("details:not([open])");
  const lay = (onPaper) => {
    document.documentElement.classList.toggle("paper", onPaper);
    for (const details of closed) details.open = onPaper;
    showDetails();
  };
  lay(true);
  addEventListener("afterprint", () => lay(false), { once: true });
});
history.scrollRestoration = "manual"; // the browser would do it before the calls are back
byId("fields").hidden = false;
byId("fields").open = innerWidth > PHONE;
all(".tab.chosen").forEach(chooseLane);
followAddress();
