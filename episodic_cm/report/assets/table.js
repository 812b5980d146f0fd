// Search and sorting for the table of all classes.

const section = document.getElementById("classes");
const body = section.querySelector("tbody");
const headings = [...section.querySelectorAll("thead th")];
const rows = [...body.rows];
const search = section.querySelector("input");
const alphabet = new Intl.Collator(undefined, { numeric: true });

const holdsWords = (cell) => cell.style.textAlign === "left";
const folded = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const words = new Map(
  rows.map((row) => {
    const texts = [...row.cells].filter(holdsWords).map((c) => c.textContent);
    return [row, folded(texts.join("\n"))];
  }),
);

function filter() {
  const wanted = folded(search.value).split(/\s+/);
  for (const row of rows) {
    row.hidden = !wanted.every((word) => words.get(row).includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  section.querySelector("output").value = `${shown} of ${rows.length}`;
}

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const keyed = rows.map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, number: numberIn(text) };
  });
  keyed.sort((a, b) =>
    holdsWords(heading)
      ? sign * alphabet.compare(a.text, b.text)
      : // What has no number comes last, in both directions.
        Number.isNaN(a.number) - Number.isNaN(b.number) ||
        sign * (a.number - b.number),
  );
  body.replaceChildren(...keyed.map(({ row }) => row));
  for (const each of headings) each.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

function numberIn(text) {
  // "<0.1%" sorts just before "0.1%", and ">99.9%" just after "99.9%".
  const nudge = { "<": -1e-9, ">": 1e-9 }[text[0]] ?? 0;
  return Number.parseFloat(text.replace(/[<>,]/g, "")) + nudge;
}

search.addEventListener("input", filter);
for (const heading of headings) {
  heading.addEventListener("click", () => sortBy(heading));
}
section.querySelector(".controls").hidden = false;
filter();
