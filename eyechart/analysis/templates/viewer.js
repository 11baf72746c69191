// Shows an enlarged picture with its call. It is a step in the history, so that Back closes it.

let viewed = []; // each a call and the place of one of its images
let viewedAt = 0;
let scale = 1; // of the picture, or 0 while it fits the stage

function enlarge(among, call, index) {
  const picturesOf = (other) => other.images.flatMap((place, n) => (images[place] ? [[other, n]] : []));
  viewed = (among.includes(call) ? among : [call]).flatMap(picturesOf);
  // A ladder's picture opens pixel for pixel, since a smaller one would be another level.
  scale = call.role === "adaptive" ? 1 : 0;
  openViewer(() => view(viewed.findIndex((entry) => entry[0] === call && entry[1] === index)));
}

function enlargeFigure({ src, alt, width, height }) {
  viewed = [];
  const frame = element("span", "frame", Object.assign(element("img"), { src, alt, width: 750, height: (750 * height) / width }));
  openViewer(() => {
    byId("stage").replaceChildren(frame);
    zoomTo(Math.max(1, (byId("stage").offsetWidth - 20) / 750), 0, 0);
  });
}

function openViewer(fill) {
  remember();
  history.pushState({ ...history.state, enlarged: true }, "");
  byId("enlarged").classList.toggle("bare", !viewed.length);
  byId("enlarged").showModal();
  fill();
}

function view(place) {
  if (!viewed[place]) return;
  const [call, index] = viewed[(viewedAt = place)];
  const { width, height, copy } = images[call.images[index]];
  const title = element("p", "", outcomeOf(call), link(about(call), callAddress(call)));
  const size = element("p", "about", joined(imageTitle(call, index), `${width} × ${height} pixels, ${COPIES[copy]}`), element("br"), placesKey(call));
  byId("said").replaceChildren(title, facts(call), size);
  byId("place").textContent = `${place + 1} of ${viewed.length.toLocaleString("en")}`;
  byId("previous").ariaDisabled = place === 0;
  byId("next").ariaDisabled = place === viewed.length - 1;
  byId("stage").replaceChildren(framed(call, index));
  zoomTo(scale);
}

function fittingScale() {
  const [place, image] = [byId("stage"), byId("stage").querySelector("img")];
  return Math.min(place.offsetWidth / image.getAttribute("width"), place.offsetHeight / image.getAttribute("height"));
}

// The point at these fractions of the picture comes to the middle of the stage.
function zoomTo(wanted, across = 0.5, down = 0.5) {
  const [place, frame] = [byId("stage"), byId("stage").firstChild];
  const times = (scale = wanted) || fittingScale();
  frame.style.width = `${Math.floor(times * frame.firstChild.getAttribute("width"))}px`;
  frame.classList.toggle("pixels", times >= 1 && viewed.length > 0);
  byId("scale").textContent = `${Math.round(100 * times)}%`;
  place.scrollTo(across * frame.offsetWidth - place.clientWidth / 2, down * frame.offsetHeight - place.clientHeight / 2);
}

// Each step at least doubles the size, and after the last the whole picture is shown again.
function closer({ clientX, clientY }) {
  const { left, top, width, height } = byId("stage").firstChild.getBoundingClientRect();
  const steps = viewed.length ? [1, 2, 4, 8] : [1, 2, 4];
  zoomTo(steps.find((step) => step >= 2 * (scale || fittingScale())) ?? 0, (clientX - left) / width, (clientY - top) / height);
}

byId("stage").addEventListener("click", closer);
byId("closer").addEventListener("click", () => {
  const { left, top, width, height } = byId("stage").getBoundingClientRect();
  closer({ clientX: left + width / 2, clientY: top + height / 2 });
});
byId("whole").addEventListener("click", () => zoomTo(0));
byId("previous").addEventListener("click", () => view(viewedAt - 1));
byId("next").addEventListener("click", () => view(viewedAt + 1));
byId("enlarged").addEventListener("keydown", ({ key, target, altKey }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step && !altKey && target !== byId("stage")) view(viewedAt + step); // on the stage, the keys scroll
});
byId("close").addEventListener("click", () => byId("enlarged").close());
byId("enlarged").addEventListener("close", () => history.state?.enlarged && !byId("enlarged").open && history.back());
for (const zoom of all(".plate .zoom")) zoom.addEventListener("click", () => enlargeFigure(zoom.firstChild));
