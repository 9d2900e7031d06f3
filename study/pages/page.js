// Values under the pointer, links to the figures, and the game's steps. Text is only ever set as text.
const tip = document.getElementById("tip");

function cellAt(heatmaps, x, y) {
  for (const { box, columns, rows, values } of heatmaps) {
    const column = Math.floor((columns.length * (x - box[0])) / (box[2] - box[0]));
    const row = Math.floor((rows.length * (y - box[1])) / (box[3] - box[1]));
    if (values[row]?.[column]) return `${rows[row]}, ${columns[column]}: ${values[row][column]}`;
  }
}

for (const figure of document.querySelectorAll("figure")) {
  const image = figure.querySelector("img");
  const heatmaps = JSON.parse(image.dataset.heatmaps);
  figure.querySelector("a.svg").href = image.src;
  image.addEventListener("pointerleave", () => (tip.hidden = true));
  image.addEventListener("pointermove", ({ clientX, clientY }) => {
    const { left, top, width, height } = image.getBoundingClientRect();
    const text = cellAt(heatmaps, (clientX - left) / width, (clientY - top) / height);
    tip.hidden = !text;
    tip.textContent = text ?? "";
    tip.style.left = `${Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${clientY + 16}px`;
  });
}

for (const viewer of document.querySelectorAll(".viewer")) {
  const slider = viewer.querySelector("input");
  const steps = viewer.querySelectorAll(".step");
  const show = () => steps.forEach((step, i) => (step.hidden = i + 1 !== slider.valueAsNumber));
  slider.addEventListener("input", show);
  show();
}
