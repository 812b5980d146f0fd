// The heatmap of a run's page, as the choice and the `zoom` of the state have it.
// `zoom` is the left, right, bottom and top edge, in cells.

const plot = document.getElementById("heatmap");
export const placeOf = new Map(
  data.heatmap?.classes.map((each, place) => [each, place]),
);
const { layout, data: traces } = data.heatmap?.figure ?? {};
const whole = layout && [...layout.xaxis.range, ...layout.yaxis.range];
const slider = document.getElementById("slider");
const rowNames = document.getElementById("row-names");
let cursor = []; // a row and a column, which may come after those of the classes

const edges = () => [...plot.layout.xaxis.range, ...plot.layout.yaxis.range];
const rounded = (values) => `${values.map((at) => +at.toFixed(2))}`;
const isZoomed = () => plot.matches(".zoomed");
const clamped = (at, low, high) => Math.min(Math.max(at, low), high);

// Gives the nearest cell whose middle the zoom shows.
function inView([row, column]) {
  const [left, right, bottom, top] = edges();
  return [
    clamped(row, Math.ceil(top), Math.floor(bottom)),
    clamped(column, Math.ceil(left), Math.floor(right)),
  ];
}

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
  const wanted = withinMatrix(zoom?.split(",").map(Number.parseFloat) ?? whole);
  plot.classList.toggle("zoomed", rounded(wanted) !== rounded(whole));
  if (!plot.layout) return; // it is still loading
  // The diagonal and the columns after the classes choose the row's class. The
  // cursor stays on such a cell.
  const [atTruth, atAnswer] = cursor.map((at) => data.heatmap.classes[at]);
  const isAtCursor =
    atTruth === truth && (atAnswer ?? truth) === (answer ?? truth);
  const cell = isAtCursor ? cursor : [placeOf.get(truth), placeOf.get(answer)];
  if (truth !== undefined) cursor = cell;
  const changes = frameChanges(cell);
  if (rounded(wanted) !== rounded(edges())) {
    changes["xaxis.range"] = wanted.slice(0, 2);
    changes["yaxis.range"] = wanted.slice(2);
  }
  // The style sheet gives a zoom another height.
  if (!fillsItsBox()) changes.autosize = true;
  Plotly.relayout(plot, changes);
}

function fillsItsBox() {
  const drawing = plot.querySelector(".svg-container");
  return ["clientWidth", "clientHeight"].every(
    (side) => Math.abs(drawing[side] - plot[side]) <= 1,
  );
}

// Where a link may lead, the best first, given the tables' rows of its pair.
export function linkedParts(rows) {
  const isFramed = layout.shapes.at(-1).visible;
  const showsCell = isFramed && `${inView(cursor)}` === `${cursor}`;
  return [showsCell && cursorBox(), ...rows, isZoomed() && plot];
}

function zoomTo(wanted) {
  const text = rounded(withinMatrix(wanted));
  update({ zoom: text === rounded(whole) ? undefined : text });
  if (isZoomed()) plot.scrollIntoView({ block: "nearest" });
}

// A copy of the rows' names stays in view while the heatmap slides to the side.
function copyRowNames() {
  const cells = plot.querySelector(".nsewdrag").getBBox();
  const [width, height] = [cells.x, cells.height];
  rowNames.setAttribute("viewBox", `0 ${cells.y} ${width} ${height}`);
  rowNames.style = `height: ${height}px; margin-top: ${cells.y}px`;
  slider.style.setProperty("--names", `${width}px`);
  const names = plot.querySelector(".yaxislayer-above:has(text)");
  rowNames.replaceChildren(names.cloneNode(true));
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
  if (event.key === "Enter") chooseAt(inView([row, 0]).slice(0, 1));
  if (!step) return;
  event.preventDefault();
  const isOpen = Boolean(document.querySelector("#panel.open"));
  chooseAt(inView([row + step[0], column + step[1]]), { replace: isOpen });
  cursorBox().scrollIntoView({ block: "nearest", inline: "nearest" });
}

// A click on the name of a class or of a group.
function onName({ target }) {
  const group = target.closest(".annotation")?.dataset.index;
  const label = target.closest(":is(.xtick, .ytick) text");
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
  plot.on("plotly_afterplot", copyRowNames);
  // plotly's own `responsive` would draw each zoom a second time, a moment later.
  new ResizeObserver(() => {
    if (!fillsItsBox()) Plotly.relayout(plot, { autosize: true });
  }).observe(plot);
  slider.addEventListener("click", onName);
  slider.addEventListener("scroll", () => {
    slider.classList.toggle("slid", slider.scrollLeft > 0);
  });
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
  layout.height = undefined; // so that plotly follows the size of its box
  await Plotly.newPlot(plot, traces, layout, {
    displaylogo: false,
    doubleClick: false,
    showAxisDragHandles: false, // they would lie on the names
  });
  copyRowNames();
  listenToPlot();
  for (const button of document.querySelectorAll("#matrix button")) {
    const wanted = button.dataset.zoom?.split(",").map(Number) ?? whole;
    button.addEventListener("click", () => zoomTo(wanted));
  }
  // A print cannot wait for plotly to draw again, so the style sheet scales it.
  addEventListener("beforeprint", () => {
    const { width, height } = plot.getBoundingClientRect();
    plot.style.setProperty("--drawn-width", `${width}px`);
    plot.style.setProperty("--drawn-height", `${height}px`);
    plot.style.setProperty("--zoom", Math.min(1, 680 / width, 860 / height));
  });
}
