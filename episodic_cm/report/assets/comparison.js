// The panel of a comparison. Its figures are those of the first model, less the second's.

const [first, second] = data.models;
const onOffer = data.episodic ? " when both were on offer" : "";
const changesOf = (truth) => data.changes.filter((c) => c.truth === truth);

function changeOf({ rates: [a, b], gap, errors, verdict }) {
  const luck =
    { yes: "significant", no: "not significant" }[verdict] ?? verdict;
  return [
    gap,
    `${a} by ${first}, and ${b} by ${second} (errors ${errors}; ${luck})`,
  ];
}

const whyUntested = (changes) =>
  changes.some(({ verdict }) => verdict === "not tested")
    ? [element("p", { className: "help" }, data.untested)]
    : [];

function aboutCell(truth, answer) {
  const title = heading(`${names[truth]} taken for ${names[answer]}`);
  const found = changesOf(truth).find((change) => change.answer === answer);
  if (!found) {
    const pair = heading(`${names[truth]} and ${names[answer]}`);
    return [pair, paragraph("This page lists no change for that pair.")];
  }
  const [gap, rates] = changeOf(found);
  return [
    title,
    paragraph(element("strong", {}, gap), `: ${rates}.`),
    paragraph(`These are shares of its queries${onOffer}.`),
    ...whyUntested([found]),
  ];
}

function changesInWords(truth) {
  const changes = changesOf(truth);
  if (!changes.length) return [paragraph("It has no change to list.")];
  const shown = changes.slice(0, data.changesOfAClass);
  const items = shown.map((each) =>
    cellItem(truth, each.answer, changeOf(each).join(": ")),
  );
  if (changes.length > items.length) {
    items.push(element("li", {}, `This list stops after ${items.length}.`));
  }
  const lead = `What ${first} takes it for, less or more often${onOffer}:`;
  return [paragraph(lead), element("ul", {}, ...items), ...whyUntested(shown)];
}

function aboutClass(truth) {
  const { recalls, gap, verdict } = data.classes[truth];
  return [
    heading(names[truth]),
    paragraph(recalls),
    paragraph(element("strong", {}, gap), verdict),
    ...changesInWords(truth),
  ];
}

start({ aboutClass, aboutCell });
