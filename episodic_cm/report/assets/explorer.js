// Choosing a class or a cell. Classes are positions in the run's list of them.
// Users' text enters the page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const { names, totals, heatmap, album } = data;
const panel = document.getElementById("panel");
const plot = document.getElementById("heatmap");
const placeOf = new Map(heatmap?.classes.map((each, place) => [each, place]));
let cursor = [0, -1];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const paragraph = (...parts) => element("p", {}, ...parts);
const heading = (text) => element("h2", {}, text);
const number = (count) => count.toLocaleString("en");
const times = (count) => (count === 1 ? "once" : `${number(count)} times`);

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

function samplesOf(truth, answer) {
  const exhibits = album.cells[`${truth} ${answer}`];
  if (!exhibits) return [paragraph("This page leaves out the cell's samples.")];
  const rows = exhibits.map(([sample, errors, chances, supports]) =>
    element(
      "div",
      { className: "samples" },
      tile(sample, "query", `wrong ${number(errors)} of ${number(chances)}`),
      ...supports.map(([id, n]) => tile(id, "support", `drew it ${times(n)}`)),
    ),
  );
  const beside = exhibits.some((exhibit) => exhibit[3].length)
    ? `, each beside the examples of ${names[answer]} that the model had been given`
    : "";
  return [paragraph(`The samples most often mistaken${beside}:`), ...rows];
}

// Gives the count and, with episodes, the exposure and the meetings.
function figuresOf(truth, answer) {
  const [row, column] = [placeOf.get(truth), placeOf.get(answer)];
  if (row !== undefined && column !== undefined) {
    return heatmap.grids.map((grid) => grid[row][column]);
  }
  return data.errors.find(([t, a]) => t === truth && a === answer).slice(2);
}

function aboutCell(truth, answer) {
  const [count, exposure, meetings] = figuresOf(truth, answer);
  const parts = [heading(`${names[truth]} taken for ${names[answer]}`)];
  if (!totals[truth]) {
    return [...parts, paragraph(`${names[truth]} had no queries.`)];
  }
  if (exposure === 0) {
    const why = `no query of ${names[truth]} had ${names[answer]} on offer.`;
    return [...parts, paragraph(`This pair never met: ${why}`)];
  }
  parts.push(rate(count, totals[truth], `of ${names[truth]}`));
  if (exposure) {
    parts.push(
      rate(count, exposure, `that had ${names[answer]} on offer`),
      paragraph(`The pair met ${times(meetings)}.`),
    );
  }
  const top = data.estimates.find(([t, a]) => t === truth && a === answer);
  if (top) {
    const text = `Allowing for luck, that rate is about ${top[2]}`;
    parts.at(-1).append(` ${text}, within ${top[3]} (${top[4]}).`);
  }
  return album && count ? [...parts, ...samplesOf(truth, answer)] : parts;
}

function aboutClass(truth) {
  const [total, correct] = [totals[truth], data.correct[truth]];
  if (!total) return [heading(names[truth]), paragraph("It had no queries.")];
  const errors = data.errors.filter(([t]) => t === truth);
  const items = errors.map(([, answer, count]) => {
    const button = element("button", { type: "button" }, names[answer]);
    const item = element("li", {}, button, ` ${times(count)}`);
    item.dataset.link = `${truth} ${answer}`;
    return item;
  });
  const rest = errors.reduce((sum, error) => sum - error[2], total - correct);
  if (rest) items.push(element("li", {}, `other classes ${times(rest)}`));
  return [
    heading(names[truth]),
    rate(correct, total, "of this class were right"),
    ...(items.length
      ? [paragraph("It was taken for:"), element("ul", {}, ...items)]
      : []),
  ];
}

// The last two shapes of the figure are the frames around a row and a cell.
function frame(row, column) {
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
  if (row !== undefined) cursor = [row, column ?? row];
}

function choose(truth, answer) {
  const isCell = answer !== undefined && answer !== truth;
  const parts = isCell ? aboutCell(truth, answer) : aboutClass(truth);
  panel.lastElementChild.replaceChildren(...parts);
  panel.classList.add("open");
  document.querySelector("#classes .chosen")?.classList.remove("chosen");
  document
    .querySelector(`#classes [data-link="${truth}"]`)
    .classList.add("chosen");
  if (heatmap) frame(placeOf.get(truth), placeOf.get(answer));
}

function chooseAt(row, column) {
  choose(heatmap.classes[row], heatmap.classes[column]);
}

function followLink(event) {
  const link = event.target.closest("[data-link]");
  if (!link) return;
  choose(...link.dataset.link.split(" ").map(Number));
  if (link.closest("#classes")) return;
  panel.scrollIntoView({ block: "nearest" });
  panel.focus({ preventScroll: true });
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
  chooseAt(...cursor.map((at, axis) => inside(at + step[axis])));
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
  const config = { responsive: true, displaylogo: false };
  await Plotly.newPlot(plot, traces, layout, config);
  plot.on("plotly_click", ({ points }) => chooseAt(...points[0].pointIndex));
  plot.addEventListener("keydown", moveCursor);
  // A print cannot wait for plotly to draw again, so the style sheet scales it.
  addEventListener("beforeprint", () => {
    const { width, height } = plot.getBoundingClientRect();
    plot.style.setProperty("--width", `${width}px`);
    plot.style.setProperty("--zoom", Math.min(1, 680 / width, 860 / height));
  });
}

document.addEventListener("click", followLink);
panel.firstElementChild.addEventListener("click", () =>
  panel.classList.remove("open"),
);
Object.assign(panel, { hidden: false, tabIndex: -1 });
document
  .getElementById("suspects")
  ?.append(...album.suspects.map((sample) => tile(sample, "query", "")));
if (heatmap) await drawHeatmap();
document.body.classList.add("ready");
