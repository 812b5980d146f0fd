// The heatmap of a run's page, as the choice and the `zoom` of the state have it.
// `zoom` is the left, right, bottom and top edge, in cells.

const plot = document.getElementById("heatmap");
export const placeOf = new Map(
  data.heatmap?.classes.map((each, place) => [each, place]),
);
const { xaxis, yaxis } = data.heatmap?.figure.layout ?? {};
const whole = xaxis && [...xaxis.range, ...yaxis.range];
let cursor = [0, -1];

const edges = () => [...plot.layout.xaxis.range, ...plot.layout.yaxis.range];
const isZoomed = () => `${edges()}` !== `${whole}`;
const rounded = (values) => `${values.map((at) => +at.toFixed(2))}`;

export function zoom(text = "") {
  let wanted = text.split(",").map(Number.parseFloat);
  if (wanted.length !== 4 || !wanted.every(Number.isFinite)) wanted = whole;
  if (rounded(wanted) === rounded(edges())) return;
  const [left, right, bottom, top] = wanted;
  Plotly.relayout(plot, {
    "xaxis.range": [left, right],
    "yaxis.range": [bottom, top],
  });
}

function zoomTo(wanted, options) {
  const text = rounded(wanted);
  update({ zoom: text === rounded(whole) ? undefined : text }, options);
}

function zoomToGroup(number) {
  const [first, last] = data.heatmap.groups[number].map((at) => at - 0.5);
  zoomTo([first, last, last, first]);
}

// Gives how far down and across the plot a cell lies, from 0 to 1 if it shows.
function shareOfPlot(row, column) {
  const [left, right, bottom, top] = edges();
  return [(row - top) / (bottom - top), (column - left) / (right - left)];
}

function bringIntoView(row, column) {
  if (shareOfPlot(row, column).some((at) => at < 0 || at > 1)) {
    zoomTo(whole, { replace: true });
  }
  const [down, across] = shareOfPlot(row, column);
  const area = plot.querySelector(".nsewdrag").getBoundingClientRect();
  const x = area.left + across * area.width;
  const y = area.top + down * area.height;
  const box = plot.parentElement.getBoundingClientRect();
  if (x < box.left + 20 || x > box.right - 20) {
    plot.parentElement.scrollBy(x - box.left - box.width / 2, 0);
  }
  // On a phone, the panel covers the lower part of the screen.
  const lowest = (innerWidth < 1000 ? 0.5 : 0.9) * innerHeight;
  if (y < 20 || y > lowest) scrollBy(0, y - innerHeight / 3);
}

// The last two shapes of the figure are the frames around a row and a cell.
export function mark(truth, answer, reveal) {
  const [row, column] = [placeOf.get(truth), placeOf.get(answer)];
  const [ofRow, ofCell] = [2, 1].map(
    (back) => `shapes[${plot.layout.shapes.length - back}]`,
  );
  const changes = {
    [`${ofRow}.visible`]: row !== undefined,
    [`${ofCell}.visible`]: row !== undefined && column !== undefined,
  };
  for (const [end, offset] of [-0.5, 0.5].entries()) {
    changes[`${ofRow}.y${end}`] = (row ?? 0) + offset;
    changes[`${ofCell}.y${end}`] = (row ?? 0) + offset;
    changes[`${ofCell}.x${end}`] = (column ?? 0) + offset;
  }
  Plotly.relayout(plot, changes);
  if (row === undefined) return;
  cursor = [row, column ?? row];
  // A class is a whole row, so any column that shows will do for it.
  const [left, right] = edges();
  const shown = Math.min(Math.max(row, left + 0.5), right - 0.5);
  if (reveal) bringIntoView(row, column ?? shown);
}

function chooseAt([row, column], options) {
  const { classes } = data.heatmap;
  plot.focus({ preventScroll: true });
  choose(classes[row], classes[column], {
    from: plot,
    reveal: true,
    ...options,
  });
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return; // the browser's own
  const step = {
    ArrowUp: [-1, 0],
    ArrowDown: [1, 0],
    ArrowLeft: [0, -1],
    ArrowRight: [0, 1],
  }[event.key];
  if (event.key === "Enter") chooseAt([cursor[0]]);
  if (!step) return;
  event.preventDefault();
  const inside = (at) => Math.min(Math.max(at, 0), placeOf.size - 1);
  const cell = cursor.map((at, axis) => inside(at + step[axis]));
  chooseAt(cell, { replace: Boolean(document.querySelector("#panel.open")) });
}

// A click on the name of a class or of a group.
function onName({ target }) {
  const group = target.closest(".annotation")?.dataset.index;
  const label = target.closest(".cartesianlayer :is(.xtick, .ytick) text");
  if (group in data.heatmap.groups) zoomToGroup(group);
  if (!label) return;
  const place = data.heatmap.figure.data[0].y.indexOf(
    label.dataset.unformatted,
  );
  if (place >= 0) chooseAt([place]);
}

function listenToPlot() {
  let waiting;
  plot.on("plotly_click", ({ points: [{ pointIndex }], event }) => {
    if (event.detail > 1) return;
    // While zoomed in, a click may be half of the double click that zooms out.
    clearTimeout(waiting);
    if (isZoomed()) waiting = setTimeout(() => chooseAt(pointIndex), 350);
    else chooseAt(pointIndex);
  });
  plot.on("plotly_doubleclick", () => {
    clearTimeout(waiting);
    zoomTo(whole);
  });
  // Only a drag or one of plotly's tools sets the ends of a range one by one.
  plot.on("plotly_relayout", (changes) => {
    if (Object.keys(changes).some((key) => key.endsWith("range[0]"))) {
      zoomTo(edges());
    }
  });
  plot.addEventListener("click", onName);
  plot.addEventListener("keydown", onKey);

  // plotly would zoom on a swipe. A tap still reaches it, as a click.
  const options = { capture: true, passive: true };
  plot.addEventListener("touchstart", (e) => e.stopPropagation(), options);
  // Its tools then do nothing, and its tooltip would stay over the tapped cell.
  for (const type of ["pointerdown", "pointermove"]) {
    const note = (e) =>
      plot.classList.toggle("touch", e.pointerType === "touch");
    plot.addEventListener(type, note, options);
  }
}

export async function drawHeatmap() {
  const { data: traces, layout } = data.heatmap.figure;
  const box = { type: "rect", visible: false, x0: 0, x1: 1, y0: 0, y1: 1 };
  layout.shapes = [
    ...(layout.shapes ?? []),
    { ...box, xref: "paper", line: { color: "#0072b2", width: 1.5 } },
    { ...box, line: { color: "black", width: 2.5 } },
  ];
  layout.paper_bgcolor = "transparent";
  layout.modebar.remove.push("autoScale2d", "resetScale2d");
  await Plotly.newPlot(plot, traces, layout, {
    responsive: true,
    displaylogo: false,
    doubleClick: false,
    showAxisDragHandles: false, // they would lie on the names
  });
  listenToPlot();
  for (const button of document.querySelectorAll("#matrix [data-group]")) {
    button.addEventListener("click", () => zoomToGroup(button.dataset.group));
  }
  document
    .getElementById("whole")
    .addEventListener("click", () => zoomTo(whole));
  // A print cannot wait for plotly to draw again, so the style sheet scales it.
  addEventListener("beforeprint", () => {
    const { width, height } = plot.getBoundingClientRect();
    plot.style.setProperty("--width", `${width}px`);
    plot.style.setProperty("--zoom", Math.min(1, 680 / width, 860 / height));
  });
}
