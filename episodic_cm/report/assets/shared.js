// What both pages share: the panel, its address, and the table of all classes.
// A page's own script follows this one in the same module, and calls `start`.
// Classes are positions in the run's list. Text enters the page only as text nodes.

export const data = JSON.parse(document.getElementById("data").textContent);
export const { names, ids } = data;
const panel = document.getElementById("panel");
const hint = [...panel.lastElementChild.children];
const section = document.getElementById("classes");
const body = section.querySelector("tbody");
const headings = [...section.querySelectorAll("thead th")];
const search = section.querySelector("input");

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const paragraph = (...parts) => element("p", {}, ...parts);
export const rowOf = (truth) => body.querySelector(`[data-link="${truth}"]`);

function breakable(text) {
  return text.split(/(?<=[_/])/).flatMap((word) => [word, element("wbr")]);
}

function heading(truth, answer) {
  const other = answer === undefined ? "" : ` taken for ${names[answer]}`;
  return element("h2", {}, ...breakable(names[truth] + other));
}

export function cellItem(truth, answer, text) {
  const name = breakable(names[answer]);
  const button = element("button", { type: "button" }, ...name);
  const item = element("li", {}, button, ` ${text}`);
  item.dataset.link = `${truth} ${answer}`;
  return item;
}

// The choice. The address is its one record, so links, reloads and Back all work.

const positionOf = new Map(Object.entries(ids).map(([at, id]) => [id, +at]));
let page;
let opener;
let shown = "";

function show({ reveal }) {
  shown = location.hash;
  const address = new URLSearchParams(shown.slice(1));
  const [truth, answer] = ["class", "taken-for"].map((key) =>
    positionOf.get(address.get(key)),
  );
  const isChosen = Boolean(rowOf(truth));
  const other = answer === truth ? undefined : answer;
  let parts = hint;
  if (isChosen) {
    const about = other === undefined ? page.aboutClass : page.aboutCell;
    parts = [heading(truth, other), ...about(truth, other)];
  }
  const isUnknown = !isChosen || (address.has("taken-for") && !(answer in ids));
  if (address.has("class") && isUnknown) {
    parts = [paragraph("This page does not hold what the address asks for.")];
  }
  panel.lastElementChild.replaceChildren(...parts);
  panel.classList.toggle("open", parts !== hint);
  panel.scrollTop = 0;
  body.querySelector(".chosen")?.classList.remove("chosen");
  rowOf(truth)?.classList.add("chosen");
  page.mark?.(isChosen ? truth : undefined, other, reveal);
  const { top } = panel.getBoundingClientRect();
  if (parts !== hint && (top < 0 || top > 0.75 * innerHeight)) {
    panel.scrollIntoView({ block: "nearest" });
  }
}

export function choose(truth, answer, { reveal, replace } = {}) {
  const address = new URLSearchParams();
  if (truth !== undefined) address.set("class", ids[truth]);
  if (answer in ids && answer !== truth) address.set("taken-for", ids[answer]);
  if (replace || `#${address}` !== (location.hash || "#")) {
    history[replace ? "replaceState" : "pushState"](null, "", `#${address}`);
  }
  show({ reveal });
}

function follow(link) {
  const [truth, answer] = link.dataset.link.split(" ").map(Number);
  if (!panel.contains(link)) opener = link.querySelector("button");
  // A reader who goes down the table of classes stays there.
  choose(truth, answer, { reveal: !section.contains(link) });
  panel.focus({ preventScroll: true });
}

function close() {
  const hadFocus = panel.contains(document.activeElement);
  choose();
  if (hadFocus) opener?.focus();
}

function leavePanel(event) {
  const stops = [panel, ...panel.querySelectorAll("button")];
  const edge = event.shiftKey ? stops[0] : stops.at(-1);
  if (event.key === "Tab" && event.target === edge && opener) {
    event.preventDefault();
    opener.focus();
  }
}

// The table of all classes

const firstOrder = [...body.rows];
const alphabet = new Intl.Collator(undefined, { numeric: true });
let rows = firstOrder;

const holdsWords = (cell) => cell.style.textAlign === "left";
const folded = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
const words = new Map(
  rows.map((row) => {
    const cells = [...row.cells].filter(holdsWords);
    return [row, cells.map((cell) => folded(cell.textContent))];
  }),
);

function arrange() {
  const wanted = folded(search.value);
  for (const row of rows) {
    const text = words.get(row).join("\n");
    row.hidden = !wanted.split(/\s+/).every((word) => text.includes(word));
  }
  const isExact = (row) => words.get(row)[0] === wanted;
  body.replaceChildren(...rows.toSorted((a, b) => isExact(b) - isExact(a)));
  const count = rows.filter((row) => !row.hidden).length;
  section.querySelector("output").value = `${count} of ${rows.length}`;
}

function sortBy(column) {
  const sign = column?.ariaSort === "ascending" ? -1 : 1;
  for (const each of headings) each.ariaSort = null;
  rows = firstOrder;
  if (column) {
    column.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = rows.map((row) => {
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
    rows = keyed.map(({ row }) => row);
  }
  arrange();
}

function numberIn(text) {
  // "<0.1%" sorts just before "0.1%", and ">99.9%" just after "99.9%".
  const nudge = { "<": -1e-9, ">": 1e-9 }[text[0]] ?? 0;
  return Number.parseFloat(text.replace(/[<>,]/g, "")) + nudge;
}

export function start(ownPage) {
  page = ownPage;
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("[data-link]");
    if (link) follow(link);
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && panel.matches(".open")) close();
  });
  panel.addEventListener("keydown", leavePanel);
  panel.firstElementChild.addEventListener("click", close);
  addEventListener("hashchange", () => {
    if (location.hash !== shown) show({ reveal: true });
  });

  search.addEventListener("input", arrange);
  search.addEventListener("keyup", ({ key }) => {
    const first = body.querySelector("tr:not([hidden])");
    if (key === "Enter" && first) follow(first);
  });
  // A browser may fill the box again when the reader comes back to the page.
  addEventListener("pageshow", arrange);
  for (const each of headings)
    each.addEventListener("click", () => sortBy(each));
  section.querySelector(".controls button").addEventListener("click", () => {
    search.value = "";
    sortBy();
  });

  for (const each of [panel, ...document.querySelectorAll(".controls")]) {
    each.hidden = false;
  }
  arrange();
  if (location.hash) show({ reveal: true });
  document.body.classList.add("ready");
}
