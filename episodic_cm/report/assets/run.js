// The panel of a run.

const { totals, heatmap, album } = data;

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

function tile(sample, kind, ...captions) {
  const { id, text, webp } = album.samples[sample];
  const lines = captions.map((each) => element("div", {}, each));
  const src = `data:image/webp;base64,${webp}`;
  return element(
    "figure",
    { className: kind },
    webp ? element("img", { src, alt: id }) : element("blockquote", {}, text),
    element("figcaption", {}, `${kind} ${id}`, ...lines),
  );
}

function samplesOf(link, introduction, answer) {
  const exhibits = album.exhibits[link];
  if (!exhibits) return [paragraph("This page leaves out these samples.")];
  const groups = exhibits.map(({ sample, errors, chances, supports }) => [
    tile(sample, "query", `wrong ${number(errors)} of ${number(chances)}`),
    ...supports.map(([id, n]) =>
      tile(id, "support", `in ${n} of these errors`, `class ${names[answer]}`),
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

// Gives the count and, where classes take turns, the exposure and the meetings.
function figuresOf(truth, answer) {
  const [row, column] = [placeOf.get(truth), placeOf.get(answer)];
  if (row !== undefined && column !== undefined) {
    return heatmap.grids.map((grid) => grid[row][column]);
  }
  return data.errors.find(([t, a]) => t === truth && a === answer)?.slice(2);
}

function aboutCell(truth, answer) {
  const figures = figuresOf(truth, answer) ?? [];
  const link = figures[0] ? "taken for" : "and";
  const title = heading(`${names[truth]} ${link} ${names[answer]}`);
  return [title, ...cellInWords(truth, answer, figures)];
}

function cellInWords(truth, answer, [count, exposure, meetings]) {
  const { total } = totals[truth];
  if (!total) return [paragraph(`${names[truth]} had no queries.`)];
  if (count === undefined)
    return [paragraph("This page leaves out that cell.")];
  if (exposure === 0) {
    const why = `no query of ${names[truth]} had ${names[answer]} on offer.`;
    return [paragraph(`This pair never met: ${why}`)];
  }
  const taken = count ? "" : ` were taken for ${names[answer]}`;
  const parts = [rate(count, total, `of ${names[truth]}${taken}`)];
  if (exposure) {
    parts.push(
      rate(count, exposure, `that had ${names[answer]} on offer`),
      paragraph(`The pair met ${times(meetings)}.`),
    );
  }
  parts.at(-1).append(data.estimates[`${truth} ${answer}`] ?? "");
  if (!album || !count) return parts;
  const introduction = "The samples most often mistaken";
  return [...parts, ...samplesOf(`${truth} ${answer}`, introduction, answer)];
}

const aboutClass = (truth) => [heading(names[truth]), ...classInWords(truth)];

function classInWords(truth) {
  const { total, correct, unanswered } = totals[truth];
  if (!total) return [paragraph("It had no queries.")];
  const parts = [rate(correct, total, "of this class were right")];
  if (unanswered) parts.push(rate(unanswered, total, "got no answer"));
  const errors = data.errors.filter(([t]) => t === truth);
  const items = errors.map(([, to, n]) => cellItem(truth, to, queries(n)));
  const listed = errors.reduce((sum, [, , count]) => sum + count, 0);
  const rest = total - correct - unanswered - listed;
  if (rest) items.push(element("li", {}, `other classes: ${queries(rest)}`));
  if (items.length) {
    parts.push(paragraph("It was taken for:"), element("ul", {}, ...items));
  }
  if (!album || correct === total) return parts;
  return [...parts, ...samplesOf(truth, album.heading_of_class)];
}

document
  .getElementById("suspects")
  ?.append(...album.suspects.map((sample) => tile(sample, "query")));
const ofHeatmap = { load: loadHeatmap, draw: drawHeatmap, linkedParts };
start({ aboutClass, aboutCell, ...(heatmap && ofHeatmap) });
