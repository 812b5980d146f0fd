// The table of all classes, as the `find` and `sort` of the reader's state have it.
// `sort` is the number of a column, counted from 1, with a minus for descending.

const section = document.getElementById("classes");
const frame = section.querySelector(".tall");
const body = section.querySelector("tbody");
const headings = [...section.querySelectorAll("thead th")];
const search = section.querySelector("input");
const firstOrder = [...body.rows];
const alphabet = new Intl.Collator(undefined, { numeric: true });
const GREEK =
  `alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu
  xi omicron pi rho sigma sigma tau upsilon phi chi psi omega`.split(/\s+/);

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

// Gives 0 for a row that does not match, and more the better its name does.
function matchOf(row, wanted) {
  const [name, ...others] = wordsOf.get(row);
  const holdsAll = (text) => wanted.split(" ").every((w) => text.includes(w));
  if (name === wanted) return 5;
  if (` ${name} `.includes(` ${wanted} `)) return 4;
  if (holdsAll(name)) return 3;
  if (others.includes(wanted)) return 2;
  return holdsAll([name, ...others].join(" ")) ? 1 : 0;
}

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
  const rank = (row) => (column ? match.get(row) === 5 : match.get(row));
  rows = rows.toSorted((a, b) => rank(b) - rank(a));
  for (const row of rows) row.hidden = !match.get(row);
  body.replaceChildren(...rows);

  if (search.value !== find) search.value = find;
  const count = rows.filter((row) => !row.hidden).length;
  section.querySelector("output").value = `${count} of ${rows.length}`;
  frame.scrollTop = 0;
}

// Marks a class's row, and scrolls the table, but not the page, until it shows.
export function markRow(truth) {
  body.querySelector(".chosen")?.classList.remove("chosen");
  const row = rowOf(truth);
  row?.classList.add("chosen");
  if (!row || row.hidden) return;
  const { top, bottom } = row.getBoundingClientRect();
  const first = headings.at(-1).getBoundingClientRect().bottom;
  const last = frame.getBoundingClientRect().bottom;
  if (top < first - 1 || bottom > last + 1) {
    frame.scrollTop += (top + bottom - first - last) / 2;
  }
}

export function listenToTable({ current, update, follow }) {
  const firstRow = () => body.querySelector("tr:not([hidden])");
  function change(changes, options) {
    update(changes, options);
    frame.scrollTop = 0;
    firstRow()?.scrollIntoView({ block: "nearest" });
  }
  search.addEventListener("input", () => {
    const replace = current().find !== undefined; // one step for a whole search
    change({ find: search.value || undefined }, { replace });
  });
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !firstRow()) return;
    event.preventDefault();
    follow(firstRow());
  });
  for (const [place, each] of headings.entries()) {
    each.addEventListener("click", () => {
      const sign = each.ariaSort === "ascending" ? -1 : 1;
      change({ sort: `${sign * (place + 1)}` });
    });
  }
  section.querySelector(".controls button").addEventListener("click", () => {
    change({ find: undefined, sort: undefined });
  });
  // So that a row with the focus does not slip under the headings.
  new ResizeObserver(([{ target }]) => {
    frame.style.scrollPaddingTop = `${target.offsetHeight + 2}px`;
  }).observe(section.querySelector("thead"));

  // Paper gets every row, in the order that its headings claim.
  let scrolled;
  addEventListener("beforeprint", () => {
    scrolled = frame.scrollTop;
    drawTable({ sort: current().sort });
  });
  addEventListener("afterprint", () => {
    drawTable(current());
    frame.scrollTop = scrolled;
  });
  // A browser may fill the box from its own memory when the reader comes back.
  addEventListener("pageshow", () => {
    search.value = current().find ?? "";
  });
}
