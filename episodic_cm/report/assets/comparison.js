// The panel of a comparison. Its figures are those of the first model, less the second's.

const [first, second] = data.models;
const onOffer = data.episodic ? " when both were on offer" : "";

function changeOf([, , a, b, gap, errors, verdict]) {
  const luck = { yes: "significant", no: "not significant" }[verdict] ?? verdict;
  return [
    gap,
    `${a} by ${first}, and ${b} by ${second} (errors ${errors}; ${luck})`,
  ];
}

function aboutCell(truth, answer) {
  const title = heading(`${names[truth]} taken for ${names[answer]}`);
  const found = data.changes.find(([t, a]) => t === truth && a === answer);
  if (!found) {
    const pair = heading(`${names[truth]} and ${names[answer]}`);
    return [pair, paragraph("This page lists no change for that pair.")];
  }
  const [gap, rates] = changeOf(found);
  return [
    title,
    paragraph(element("strong", {}, gap), `: ${rates}.`),
    paragraph(`These are shares of its queries${onOffer}.`),
  ];
}

function aboutClass(truth) {
  const texts = [...rowOf(truth).cells].map((cell) => cell.textContent);
  const [, a, b, gap, interval, p, sign] = texts;
  let verdict = `Allowing for all classes, that may be luck: adjusted p ${p}.`;
  if (sign) verdict = `That is more than luck: adjusted p ${p}.`;
  if (p === "n/a") verdict = "Its data are too few for a test.";
  const items = data.changes
    .filter(([t]) => t === truth)
    .map((change) => cellItem(truth, change[1], changeOf(change).join(": ")));
  const changes = `What ${first} takes it for, less or more often${onOffer}:`;
  return [
    heading(names[truth]),
    paragraph(`Recall: ${a} for ${first}, and ${b} for ${second}.`),
    paragraph(
      element("strong", {}, `${gap} points`),
      ` (${interval}). ${verdict}`,
    ),
    ...(items.length
      ? [paragraph(changes), element("ul", {}, ...items)]
      : [paragraph("None of its confusions changed.")]),
  ];
}

start({ aboutClass, aboutCell });
