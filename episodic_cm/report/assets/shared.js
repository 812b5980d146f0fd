// What both pages share: the reader's state, its address, and the panel.
// A page is one module: table.js, this file, and its own scripts, which call `start`.
// Classes are positions in the run's list. Text enters the page only as text nodes.

export const data = JSON.parse(document.getElementById("data").textContent);
export const { names, ids } = data;
const panel = document.getElementById("panel");
const lists = [...document.querySelectorAll("section:has(.more)")];
const hint = [...panel.lastElementChild.children];

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const paragraph = (...parts) => element("p", {}, ...parts);

function breakable(text) {
  return text.split(/(?<=[_/])/).flatMap((word) => [word, element("wbr")]);
}

export const heading = (text) => element("h2", {}, ...breakable(text));

export function cellItem(truth, answer, text) {
  const name = breakable(names[answer]);
  const button = element("button", { type: "button" }, ...name);
  const item = element("li", {}, button, ` ${text}`);
  item.dataset.link = `${truth} ${answer}`;
  return item;
}

function linkToClass(truth) {
  const words = ["More about ", ...breakable(names[truth])];
  const button = element("button", { type: "button" }, ...words);
  button.dataset.link = truth;
  return element("div", { className: "controls" }, button);
}

// The state: all that the reader has chosen, as text under these keys. The address
// mirrors it and all is drawn from it, so links, reloads and Back need no more.

const KEYS = ["class", "taken-for", "find", "sort", "zoom", "more"];
const SEEN = "seen"; // marks a step of the history that the reader has been on
const positionOf = new Map(Object.entries(ids).map(([at, id]) => [id, +at]));
let state = {};
let page;
let opener; // where the focus goes back to from the panel

function stateInAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([...address].filter(([key]) => KEYS.includes(key)));
}

function addressOf(values) {
  const given = KEYS.filter((key) => values[key] !== undefined);
  return `#${new URLSearchParams(given.map((key) => [key, values[key]]))}`;
}

// With `replace`, Back skips this step.
export function update(changes, { replace } = {}) {
  const next = { ...state, ...changes };
  const isNewStep = !replace && addressOf(next) !== addressOf(state);
  history[isNewStep ? "pushState" : "replaceState"](SEEN, "", addressOf(next));
  draw(next);
}

export function choose(truth, answer, options = {}) {
  const other = answer === truth ? undefined : answer;
  opener = options.from ?? opener;
  update({ class: ids[truth], "taken-for": ids[other] }, options);
}

function chosen() {
  const truth = positionOf.get(state.class);
  const answer = positionOf.get(state["taken-for"]);
  if (!rowOf(truth) || (state["taken-for"] && answer === undefined)) return [];
  return answer === undefined || answer === truth ? [truth] : [truth, answer];
}

function draw(next) {
  const before = state;
  const differs = (...keys) => keys.some((key) => next[key] !== before[key]);
  state = next;
  if (differs("find", "sort")) drawTable(state);
  if (differs("class", "taken-for")) drawChoice();
  for (const list of lists) toggleOf(list).ariaExpanded = isOpen(list);
  page.draw?.(state.zoom, ...chosen());
}

// The rows of all tables that link to a class, or to a pair.
const rowsOf = (link) =>
  document.querySelectorAll(`tr[data-link="${link.join(" ").trim()}"]`);

function drawChoice() {
  const [truth, answer] = chosen();
  let parts = hint;
  if (answer !== undefined) {
    parts = page.aboutCell(truth, answer).toSpliced(1, 0, linkToClass(truth));
  } else if (truth !== undefined) parts = page.aboutClass(truth);
  else if (state.class !== undefined) {
    parts = [paragraph("This page does not hold what the address asks for.")];
  }
  panel.lastElementChild.replaceChildren(...parts);
  panel.classList.toggle("open", parts !== hint);
  panel.scrollTop = 0;
  const marked = [rowOf(truth), ...rowsOf([truth, answer])];
  for (const row of document.querySelectorAll("tr[data-link]")) {
    row.classList.toggle("chosen", marked.includes(row));
  }
}

// `more` is the id of the one list that shows its further rows, or 1 for both.
const toggleOf = (list) => list.querySelector(".more");
const isOpen = (list) => [list.id, "1"].includes(state.more);

function toggle(clicked) {
  const open = lists.filter((list) => isOpen(list) !== (list === clicked));
  update({ more: open.length > 1 ? "1" : open[0]?.id }, { replace: true });
}

// Only a link that is opened afresh scrolls the page. On a step that the reader has
// seen before, the browser restores their place.
function scrollToWhatIsLinked() {
  if (history.state === SEEN) return;
  history.replaceState(SEEN, "");
  const isAboutTable = state.find !== undefined || state.sort !== undefined;
  const [truth, answer] = chosen();
  const rows = answer === undefined ? [] : rowsOf([truth, answer]);
  const candidates = [
    ...(isAboutTable ? rows : (page.linkedParts?.(rows) ?? rows)),
    rowOf(truth),
    isAboutTable && document.querySelector("#classes input"),
    ...lists.filter(isOpen).map(toggleOf),
  ];
  candidates
    .find((part) => part && part.getClientRects().length > 0)
    ?.scrollIntoView({ block: "center", inline: "center" });
}

function follow(link) {
  const [truth, answer] = link.dataset.link.split(" ").map(Number);
  const from = panel.contains(link) ? opener : link.querySelector("button");
  choose(truth, answer, { from });
  panel.focus({ preventScroll: true });
}

function listenToRows() {
  let waiting;
  document.addEventListener("click", ({ target, detail }) => {
    const link = target.closest("[data-link]");
    clearTimeout(waiting);
    if (!link) return;
    if (target.closest("button")) follow(link);
    // A drag or a double click selects text to copy, and chooses nothing.
    else if (detail < 2 && getSelection().isCollapsed) {
      waiting = setTimeout(() => follow(link), 250);
    }
  });
}

function close() {
  const hadFocus = panel.contains(document.activeElement);
  choose();
  if (hadFocus) opener?.focus({ preventScroll: true });
}

// Tab leaves the panel as if that stood right after its opener.
function onTab(event) {
  const stops = [...panel.querySelectorAll("button")];
  const exits = event.shiftKey ? [panel, stops[0]] : [stops.at(-1)];
  if (!panel.contains(event.target)) opener = undefined;
  if (!opener || !exits.includes(event.target)) return;
  opener.focus({ preventScroll: !event.shiftKey });
  if (event.shiftKey) event.preventDefault();
}

function listenToPanel() {
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && panel.matches(".open")) close();
    if (event.key === "Tab") onTab(event);
  });
  panel.firstElementChild.addEventListener("click", close);
}

async function copyParagraph({ target: button }) {
  const text = document.getElementById("paragraph");
  const status = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    status.value = "Copied.";
  } catch {
    getSelection().selectAllChildren(text);
    status.value = "Selected: copy it with your keyboard.";
  }
}

export async function start(ownPage) {
  page = ownPage;
  listenToRows();
  listenToPanel();
  listenToTable({ current: () => state, update, follow });
  for (const list of lists) {
    toggleOf(list).addEventListener("click", () => toggle(list));
  }
  document.getElementById("copy").addEventListener("click", copyParagraph);
  addEventListener("popstate", () => {
    opener = undefined;
    draw(stateInAddress());
    scrollToWhatIsLinked();
  });
  // The page takes its length at once, or the browser could not restore the place.
  drawTable(state);
  draw(stateInAddress());
  await page.load?.();
  draw(state);
  scrollToWhatIsLinked();
  document.body.classList.add("ready");
}
