// The table of all classes, as the `find` and `sort` of the reader's state have it.
// `sort` is the number of a column, counted from 1, with a minus for descending.

const section = document.getElementById("classes");
const body = section.querySelector("tbody");
const headings = [...section.querySelectorAll("thead th")];
const search = section.querySelector("input");
const firstOrder = [...body.rows];
const alphabet = new Intl.Collator(undefined, { numeric: true });
// Omicron looks like an o, so that is what a reader may type for it.
const GREEK =
  `alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu
  xi o_omicron pi rho sigma sigma tau upsilon phi chi psi omega`.split(/\s+/);

export const rowOf = (truth) => body.querySelector(`[data-link="${truth}"]`);
const holdsWords = (cell) => cell.style.textAlign === "left";

// Drops case and accents, spells Greek letters out, and makes separators spaces.
function folded(text) {
  return text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/(?<!\p{L})[α-ω](?!\p{L})/gu, (c) => GREEK[c.charCodeAt(0) - 945])
    .replace(/[\s_/-]+/g, " ")
    .trim();
}

const wordsOf = new Map(
  firstOrder.map((row) => {
    const cells = [...row.cells].filter(holdsWords);
    return [row, cells.map((cell) => folded(cell.textContent))];
  }),
);

// The ways in which a row can match a search, the best last.
const unpadded = (text) => text.replace(/\b0+(?=\d)/g, "");
const holdsAll = (text, words, before = "") =>
  words.split(" ").every((word) => ` ${text}`.includes(before + word));
const MATCHES = [
  (cells, wanted) => holdsAll(cells.join(" "), wanted),
  ([, ...others], wanted) => others.includes(wanted),
  ([name], wanted) => holdsAll(name, wanted),
  ([name], wanted) => holdsAll(name, wanted, " "), // at the starts of words
  ([name], wanted) => ` ${unpadded(name)} `.includes(` ${unpadded(wanted)} `),
  ([name], wanted) => unpadded(name) === unpadded(wanted),
];
const EXACT = MATCHES.length;

// Gives 0 for a row that does not match.
const matchOf = (row, wanted) =>
  1 + MATCHES.findLastIndex((matches) => matches(wordsOf.get(row), wanted));

function numberIn(text) {
  // "<0.1%" sorts just before "0.1%", and ">99.9%" just after "99.9%".
  const nudge = { "<": -1e-9, ">": 1e-9 }[text[0]] ?? 0;
  return Number.parseFloat(text.replace(/[<>,]/g, "")) + nudge;
}

function sortedBy(column, sign) {
  const keyed = firstOrder.map((row) => {
    const text = row.cells[column.cellIndex].textContent;
    return { row, text, number: numberIn(text) };
  });
  keyed.sort((a, b) =>
    holdsWords(column)
      ? sign * alphabet.compare(a.text, b.text)
      : // What has no number comes last, in both directions.
        Number.isNaN(a.number) - Number.isNaN(b.number) ||
        sign * (a.number - b.number),
  );
  return keyed.map(({ row }) => row);
}

export function drawTable({ find = "", sort }) {
  const column = headings[Math.abs(sort) - 1];
  for (const each of headings) each.ariaSort = null;
  if (column) column.ariaSort = sort > 0 ? "ascending" : "descending";
  let rows = column ? sortedBy(column, Math.sign(sort)) : firstOrder;

  const wanted = folded(find);
  const match = new Map(rows.map((r) => [r, wanted ? matchOf(r, wanted) : 1]));
  // Under a sort that the reader chose, only an exact match goes to the top.
  const rank = (row) => (column ? match.get(row) === EXACT : match.get(row));
  rows = rows.toSorted((a, b) => rank(b) - rank(a));
  for (const row of rows) row.hidden = !match.get(row);
  body.replaceChildren(...rows);

  if (search.value !== find) search.value = find;
  const count = rows.filter((row) => !row.hidden).length;
  section.querySelector("output").value = `${count} of ${rows.length}`;
}

export function listenToTable({ current, update, follow }) {
  const firstRow = () => body.querySelector("tr:not([hidden])");
  function change(changes, options) {
    update(changes, options);
    firstRow()?.scrollIntoView({ block: "nearest" });
  }
  search.addEventListener("input", () => {
    const replace = current().find !== undefined; // one step for a whole search
    change({ find: search.value || undefined }, { replace });
  });
  search.addEventListener("keydown", (event) => {
    // Safari ends a composition before its last key, which has this code.
    const isComposing = event.isComposing || event.keyCode === 229;
    if (isComposing) return event.stopPropagation();
    if (event.key === "Enter" && firstRow()) follow(firstRow());
    else if (event.key === "Escape" && search.value)
      change({ find: undefined });
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  document.getElementById("to-find").addEventListener("click", () => {
    section.scrollIntoView();
    search.focus();
  });
  for (const [place, each] of headings.entries()) {
    each.addEventListener("click", () => {
      const first = "highestFirst" in each.dataset ? -1 : 1;
      const sign = { ascending: -1, descending: 1 }[each.ariaSort] ?? first;
      change({ sort: `${sign * (place + 1)}` });
    });
  }
  section.querySelector(".controls button").addEventListener("click", () => {
    change({ find: undefined, sort: undefined });
  });

  // Paper gets every row, in the order that its headings claim.
  addEventListener("beforeprint", () => drawTable({ sort: current().sort }));
  addEventListener("afterprint", () => drawTable(current()));
  // A browser may fill the box from its own memory when the reader comes back.
  addEventListener("pageshow", () => {
    search.value = current().find ?? "";
  });
}
