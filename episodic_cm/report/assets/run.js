// The heatmap and the panel of a run. This follows shared.js in one module.

const { totals, heatmap, album } = data;
const plot = document.getElementById("heatmap");
const placeOf = new Map(heatmap?.classes.map((each, place) => [each, place]));
let cursor = [0, -1];

const number = (count) => count.toLocaleString("en");
const times = (count) => (count === 1 ? "once" : `${number(count)} times`);
const queries = (count) =>
  `${number(count)} ${count > 1 ? "queries" : "query"}`;

function share(count, total) {
  const text = ((100 * count) / total).toLocaleString("en", {
    minimumFractionDigits: 1,
    maximumFractionDigits: 1,
    roundingMode: "halfEven", // as in the tables
  });
  if (count > 0 && text === "0.0") return "<0.1%";
  return count < total && text === "100.0" ? ">99.9%" : `${text}%`;
}

function rate(count, total, among) {
  const counts = `: ${number(count)} of the ${number(total)} queries ${among}.`;
  return paragraph(element("strong", {}, share(count, total)), counts);
}

function tile(sample, kind, caption) {
  const { id, text, webp } = album.samples[sample];
  const src = `data:image/webp;base64,${webp}`;
  return element(
    "figure",
    { className: kind },
    webp ? element("img", { src, alt: id }) : element("blockquote", {}, text),
    element("figcaption", {}, `${kind} ${id}`, element("br"), caption),
  );
}

function samplesOf(link, introduction) {
  const exhibits = album.exhibits[link];
  if (!exhibits) return [paragraph("This page leaves out these samples.")];
  const groups = exhibits.map(([sample, errors, chances, supports]) => [
    tile(sample, "query", `wrong ${number(errors)} of ${number(chances)}`),
    ...supports.map(([id, n]) =>
      tile(id, "support", `in ${n} of these errors`),
    ),
  ]);
  const haveSupports = groups.some((tiles) => tiles.length > 1);
  const beside = haveSupports ? ", beside the examples that the model had" : "";
  const lines = haveSupports ? groups : [groups.flat()];
  return [
    paragraph(`${introduction}${beside}:`),
    ...lines.map((tiles) => element("div", { className: "samples" }, ...tiles)),
  ];
}

// Gives the count and, with episodes, the exposure and the meetings.
function figuresOf(truth, answer) {
  const [row, column] = [placeOf.get(truth), placeOf.get(answer)];
  if (row !== undefined && column !== undefined) {
    return heatmap.grids.map((grid) => grid[row][column]);
  }
  return data.errors.find(([t, a]) => t === truth && a === answer)?.slice(2);
}

function aboutCell(truth, answer) {
  const [total] = totals[truth];
  const [count, exposure, meetings] = figuresOf(truth, answer) ?? [];
  if (!total) return [paragraph(`${names[truth]} had no queries.`)];
  if (count === undefined)
    return [paragraph("This page leaves out that cell.")];
  if (exposure === 0) {
    const why = `no query of ${names[truth]} had ${names[answer]} on offer.`;
    return [paragraph(`This pair never met: ${why}`)];
  }
  const parts = [rate(count, total, `of ${names[truth]}`)];
  if (exposure) {
    parts.push(
      rate(count, exposure, `that had ${names[answer]} on offer`),
      paragraph(`The pair met ${times(meetings)}.`),
    );
  }
  const top = data.estimates.find(([t, a]) => t === truth && a === answer);
  if (top) {
    const text = `Allowing for luck, that rate is about ${top[2]}`;
    parts.at(-1).append(` ${text} (${top[4]}: ${top[3]}).`);
  }
  if (!album || !count) return parts;
  const link = `${truth} ${answer}`;
  return [...parts, ...samplesOf(link, "The samples most often mistaken")];
}

function aboutClass(truth) {
  const [total, correct, missing] = totals[truth];
  if (!total) return [paragraph("It had no queries.")];
  const parts = [rate(correct, total, "of this class were right")];
  if (missing) parts.push(rate(missing, total, "got no answer"));
  const errors = data.errors.filter(([t]) => t === truth);
  const items = errors.map(([, to, n]) => cellItem(truth, to, queries(n)));
  const rest = errors.reduce((sum, e) => sum - e[2], total - correct - missing);
  if (rest) items.push(element("li", {}, `other classes: ${queries(rest)}`));
  if (items.length) {
    parts.push(paragraph("It was taken for:"), element("ul", {}, ...items));
  }
  if (!album || correct === total) return parts;
  return [...parts, ...samplesOf(truth, "Its most suspect samples")];
}

const ranges = () => [plot.layout.yaxis.range, plot.layout.xaxis.range];
const wholeRanges = heatmap && {
  "xaxis.range": [...heatmap.figure.layout.xaxis.range],
  "yaxis.range": [...heatmap.figure.layout.yaxis.range],
};
const resetZoom = () => Plotly.relayout(plot, structuredClone(wholeRanges));

// Gives how far down and across the plot a cell lies, from 0 to 1 if it shows.
function shareOfPlot(row, column) {
  const [[bottom, top], [left, right]] = ranges();
  return [(row - top) / (bottom - top), (column - left) / (right - left)];
}

function bringIntoView(row, column) {
  if (shareOfPlot(row, column).some((at) => at < 0 || at > 1)) resetZoom();
  const [down, across] = shareOfPlot(row, column);
  const area = plot.querySelector(".nsewdrag").getBoundingClientRect();
  const [x, y] = [
    area.left + across * area.width,
    area.top + down * area.height,
  ];
  const frame = plot.parentElement.getBoundingClientRect();
  if (x < frame.left + 20 || x > frame.right - 20) {
    plot.parentElement.scrollBy(x - frame.left - frame.width / 2, 0);
  }
  // On a phone, the panel covers the lower part of the screen.
  const lowest = (innerWidth < 1000 ? 0.5 : 0.9) * innerHeight;
  if (y < 20 || y > lowest) scrollBy(0, y - innerHeight / 3);
}

// The last two shapes of the figure are the frames around a row and a cell.
function mark(truth, answer, reveal) {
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
  if (reveal) bringIntoView(...cursor);
}

function chooseAt([row, column], options) {
  choose(heatmap.classes[row], heatmap.classes[column], options);
}

function moveCursor(event) {
  const step = {
    ArrowUp: [-1, 0],
    ArrowDown: [1, 0],
    ArrowLeft: [0, -1],
    ArrowRight: [0, 1],
  }[event.key];
  if (!step) return;
  event.preventDefault();
  const inside = (at) => Math.min(Math.max(at, 0), placeOf.size - 1);
  const cell = cursor.map((at, axis) => inside(at + step[axis]));
  chooseAt(cell, { reveal: true, replace: location.hash.length > 1 });
}

function listenToClicks() {
  let waiting;
  plot.on("plotly_click", ({ points: [{ pointIndex }], event }) => {
    if (event.detail > 1) return;
    const act = () => chooseAt(pointIndex, { reveal: true });
    const whole = [wholeRanges["yaxis.range"], wholeRanges["xaxis.range"]];
    // While zoomed in, a click may be half of the double click that zooms out.
    clearTimeout(waiting);
    if (`${ranges()}` === `${whole}`) act();
    else waiting = setTimeout(act, 350);
  });
  plot.on("plotly_doubleclick", () => {
    clearTimeout(waiting);
    resetZoom();
  });
  // plotly would zoom on a swipe. A tap still reaches it, as a click.
  const options = { capture: true, passive: true };
  plot.addEventListener("touchstart", (e) => e.stopPropagation(), options);
}

async function drawHeatmap() {
  const { data: traces, layout } = heatmap.figure;
  const box = { type: "rect", visible: false, x0: 0, x1: 1, y0: 0, y1: 1 };
  layout.shapes = [
    ...(layout.shapes ?? []),
    { ...box, xref: "paper", line: { color: "#0072b2", width: 1.5 } },
    { ...box, line: { color: "black", width: 2.5 } },
  ];
  layout.paper_bgcolor = "transparent";
  plot.style.minWidth = `${heatmap.narrowest}px`;
  plot.style.height = `${layout.height}px`;
  const config = { responsive: true, displaylogo: false, doubleClick: false };
  await Plotly.newPlot(plot, traces, layout, config);
  listenToClicks();
  document.getElementById("whole").addEventListener("click", resetZoom);
  plot.addEventListener("keydown", moveCursor);
  // A print cannot wait for plotly to draw again, so the style sheet scales it.
  addEventListener("beforeprint", () => {
    const { width, height } = plot.getBoundingClientRect();
    plot.style.setProperty("--width", `${width}px`);
    plot.style.setProperty("--zoom", Math.min(1, 680 / width, 860 / height));
  });
}

document
  .getElementById("suspects")
  ?.append(...album.suspects.map((sample) => tile(sample, "query", "")));
if (heatmap) await drawHeatmap();
start({
  aboutClass,
  aboutCell,
  mark: heatmap ? mark : undefined,
});
