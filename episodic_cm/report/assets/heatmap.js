// The heatmap of a run's page, as the choice and the `zoom` of the state have it.
// `zoom` is the left, right, bottom and top edge, in cells.

const plot = document.getElementById("heatmap");
export const placeOf = new Map(
  data.heatmap?.classes.map((each, place) => [each, place]),
);
const { layout, data: traces } = data.heatmap?.figure ?? {};
const whole = layout && [...layout.xaxis.range, ...layout.yaxis.range];
const fullHeight = layout?.height;
const LEAST_CELLS = 240; // pixels of height, however much the names take
let cursor = []; // a row and a column, which may come after those of the classes

const edges = () => [...plot.layout.xaxis.range, ...plot.layout.yaxis.range];
const rounded = (values) => `${values.map((at) => +at.toFixed(2))}`;
const isZoomed = () => rounded(edges()) !== rounded(whole);
const clamped = (at, low, high) => Math.min(Math.max(at, low), high);

// Firefox cannot scroll to a part of a drawing, so an empty box stands in for the cell.
function cursorBox() {
  const box = document.getElementById("cursor");
  const frame = plot.querySelector(".layer-above .shapelayer > :last-child");
  const [cell, all] = [frame, plot].map((e) => e.getBoundingClientRect());
  box.style.left = `${cell.left - all.left}px`;
  box.style.top = `${cell.top - all.top}px`;
  return box;
}

function withinMatrix([left, right, bottom, top]) {
  const across = [left, right].map((at) => clamped(at, -0.5, whole[1]));
  const down = [bottom, top].map((at) => clamped(at, -0.5, whole[2]));
  const showsCells = across[0] < across[1] && down[1] < down[0];
  return showsCells ? [...across, ...down] : whole;
}

function zoomChanges(text = "") {
  const wanted = withinMatrix(text.split(",").map(Number.parseFloat));
  // A zoom fits on the screen, so that its rows and columns show with their names.
  const least = layout.margin.t + layout.margin.b + LEAST_CELLS;
  const most = rounded(wanted) === rounded(whole) ? fullHeight : innerHeight;
  const height = Math.min(fullHeight, Math.max(most, least));
  const isDrawn = rounded(wanted) === rounded(edges());
  if (isDrawn && plot.style.height === `${height}px`) return {};
  plot.style.height = `${height}px`;
  const [across, down] = [wanted.slice(0, 2), wanted.slice(2)];
  return { "xaxis.range": across, "yaxis.range": down, height };
}

// The last two shapes of the figure are the frames around a row and a cell.
function frameChanges([row, column]) {
  const [ofRow, ofCell] = [2, 1].map(
    (back) => `shapes[${layout.shapes.length - back}]`,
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
  return changes;
}

export function drawHeatmap(zoom, truth, answer) {
  if (!plot.layout) return; // it is still loading
  // The diagonal and the columns after the classes choose the row's class. The
  // cursor stays on such a cell.
  const [atTruth, atAnswer] = cursor.map((at) => data.heatmap.classes[at]);
  const isAtCursor =
    atTruth === truth && (atAnswer ?? truth) === (answer ?? truth);
  const cell = isAtCursor ? cursor : [placeOf.get(truth), placeOf.get(answer)];
  if (truth !== undefined) cursor = cell;
  Plotly.relayout(plot, { ...zoomChanges(zoom), ...frameChanges(cell) });
}

export const linkedParts = () => [
  layout.shapes.at(-1).visible && cursorBox(),
  isZoomed() && plot,
];

function zoomTo(wanted, options) {
  const text = rounded(withinMatrix(wanted));
  update({ zoom: text === rounded(whole) ? undefined : text }, options);
}

function chooseAt(cell, options) {
  cursor = cell;
  const [truth, answer] = cell.map((at) => data.heatmap.classes[at]);
  plot.focus({ preventScroll: true });
  choose(truth, answer, { from: plot, ...options });
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return; // the browser's own
  const step = {
    ArrowUp: [-1, 0],
    ArrowDown: [1, 0],
    ArrowLeft: [0, -1],
    ArrowRight: [0, 1],
  }[event.key];
  const [row = 0, column = cursor[0] ?? -1] = cursor;
  if (event.key === "Enter") chooseAt([row]);
  if (!step) return;
  event.preventDefault();
  const down = clamped(row + step[0], 0, whole[2] - 0.5);
  const across = clamped(column + step[1], 0, whole[1] - 0.5);
  const isOpen = Boolean(document.querySelector("#panel.open"));
  chooseAt([down, across], { replace: isOpen });
  // The keys take the view along, as they do with a text cursor.
  const [left, right, bottom, top] = edges();
  if (across < left || across > right || down < top || down > bottom) {
    zoomTo(whole, { replace: true });
  }
  cursorBox().scrollIntoView({ block: "nearest", inline: "nearest" });
}

// A click on the name of a class or of a group.
function onName({ target }) {
  const group = target.closest(".annotation")?.dataset.index;
  const label = target.closest(".cartesianlayer :is(.xtick, .ytick) text");
  document.querySelector(`[data-group="${group}"]`)?.click();
  if (!label) return;
  const place = traces[0].y.indexOf(label.dataset.unformatted);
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

export async function loadHeatmap() {
  await Plotly.newPlot(plot, traces, layout, {
    responsive: true,
    displaylogo: false,
    doubleClick: false,
    showAxisDragHandles: false, // they would lie on the names
  });
  listenToPlot();
  for (const button of document.querySelectorAll("#matrix button")) {
    const wanted = button.dataset.zoom?.split(",").map(Number) ?? whole;
    button.addEventListener("click", () => zoomTo(wanted));
  }
  // A print cannot wait for plotly to draw again, so the style sheet scales it.
  addEventListener("beforeprint", () => {
    const { width, height } = plot.getBoundingClientRect();
    plot.style.setProperty("--width", `${width}px`);
    plot.style.setProperty("--zoom", Math.min(1, 680 / width, 860 / height));
  });
}
