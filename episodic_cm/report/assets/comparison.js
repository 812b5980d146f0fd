// The panel of a comparison. This follows shared.js in one module.

const [first, second] = data.models;
const rates = ([, , a, b]) => `${a} by ${first}, and ${b} by ${second}`;

function aboutCell(truth, answer) {
  const found = data.changes.find(([t, a]) => t === truth && a === answer);
  if (!found) return [paragraph("This page leaves out that pair.")];
  return [
    paragraph(element("strong", {}, found[4]), `: ${rates(found)}.`),
    paragraph(`These are estimated rates when ${names[answer]} was on offer.`),
  ];
}

function aboutClass(truth) {
  const texts = [...rowOf(truth).cells].map((cell) => cell.textContent);
  const [, a, b, gain, interval, , mark] = texts;
  const verdict = mark ? "That is more than luck." : "That may be luck.";
  const items = data.changes
    .filter(([t]) => t === truth)
    .map((change) => cellItem(truth, change[1], rates(change)));
  return [
    paragraph(`Recall: ${a} for ${first}, and ${b} for ${second}.`),
    paragraph(element("strong", {}, gain), ` (${interval}). ${verdict}`),
    ...(items.length
      ? [
          paragraph("Its confusions that changed most:"),
          element("ul", {}, ...items),
        ]
      : [paragraph("None of its confusions changed.")]),
  ];
}

start({
  aboutClass,
  aboutCell,
});
