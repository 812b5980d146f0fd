// What both pages share: the reader's state, its address, and the panel.
// A page is one module: table.js, this file, and its own scripts, which call `start`.
// Classes are positions in the run's list. Text enters the page only as text nodes.

export const data = JSON.parse(document.getElementById("data").textContent);
export const { names, ids } = data;
const panel = document.getElementById("panel");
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

// The state: all that the reader has chosen, as text under these keys. The address
// mirrors it and all is drawn from it, so links, reloads and Back need no more.

const KEYS = ["class", "taken-for", "find", "sort", "zoom", "more"];
const positionOf = new Map(Object.entries(ids).map(([at, id]) => [id, +at]));
let state = {};
let page;
let opener; // where the focus goes back to from the panel

function stateInAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const known = [...address].filter(([key]) => KEYS.includes(key));
  return Object.fromEntries(known);
}

function addressOf(values) {
  const given = KEYS.filter((key) => values[key] !== undefined);
  return `#${new URLSearchParams(given.map((key) => [key, values[key]]))}`;
}

// With `replace`, Back skips this step. With `reveal`, the page may scroll to it.
export function update(changes, { replace, reveal } = {}) {
  const next = { ...state, ...changes };
  const isNewStep = !replace && addressOf(next) !== addressOf(state);
  const step = isNewStep ? "pushState" : "replaceState";
  history[step]({ top: scrollY }, "", addressOf(next));
  draw(next, reveal);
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

function draw(next, reveal) {
  const before = state;
  const differs = (...keys) => keys.some((key) => next[key] !== before[key]);
  state = next;
  if (differs("find", "sort")) drawTable(state);
  if (differs("more")) drawLists();
  if (differs("zoom")) page.zoom?.(state.zoom);
  if (differs("class", "taken-for") || reveal) drawChoice(reveal);
}

function drawChoice(reveal) {
  const [truth, answer] = chosen();
  let parts = hint;
  if (answer !== undefined) parts = page.aboutCell(truth, answer);
  else if (truth !== undefined) parts = page.aboutClass(truth);
  else if (state.class !== undefined) {
    parts = [paragraph("This page does not hold what the address asks for.")];
  }
  panel.lastElementChild.replaceChildren(...parts);
  panel.classList.toggle("open", parts !== hint);
  panel.scrollTop = 0;
  markRow(truth);
  page.mark?.(truth, answer, reveal);
  const { top } = panel.getBoundingClientRect();
  if (reveal && parts !== hint && (top < 0 || top > 0.75 * innerHeight)) {
    panel.scrollIntoView({ block: "nearest" });
  }
}

function drawLists() {
  const showsAll = state.more !== undefined;
  document.body.classList.toggle("more", showsAll);
  for (const button of document.querySelectorAll("button.more")) {
    button.ariaExpanded = showsAll;
    button.textContent = showsAll ? "Show fewer" : "Show more";
  }
}

const notePlace = () => history.replaceState({ top: scrollY }, "");

// On a step that the reader has seen before, the browser restores their place.
function followAddress() {
  const isNewLink = !history.state;
  opener = undefined;
  draw(stateInAddress(), false);
  if (!isNewLink) return;
  notePlace();
  const link = chosen().join(" ");
  if (!link) return;
  drawChoice(true);
  const row = document.querySelector(`.explorer tr[data-link="${link}"]`);
  if (row && !row.hidden) row.scrollIntoView({ block: "center" });
}

function follow(link) {
  const [truth, answer] = link.dataset.link.split(" ").map(Number);
  const from = panel.contains(link) ? opener : link.querySelector("button");
  // A reader who goes down a table beside the panel stays there.
  choose(truth, answer, { from, reveal: !link.closest(".explorer table") });
  if (from?.closest(".explorer table") && !panel.contains(link)) {
    link.scrollIntoView({ block: "nearest" }); // a phone's panel may now cover it
  }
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

function listenToPanel() {
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && panel.matches(".open")) close();
  });
  panel.addEventListener("keydown", (event) => {
    const goesBack = event.key === "Tab" && event.shiftKey;
    if (goesBack && event.target === panel && opener) {
      event.preventDefault();
      opener.focus();
    }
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

export function start(ownPage) {
  page = ownPage;
  listenToRows();
  listenToPanel();
  listenToTable({ current: () => state, update, follow });
  for (const button of document.querySelectorAll("button.more")) {
    button.addEventListener("click", () => {
      update({ more: state.more ? undefined : "1" }, { replace: true });
      button.scrollIntoView({ block: "nearest" });
    });
  }
  document.getElementById("copy").addEventListener("click", copyParagraph);
  addEventListener("popstate", followAddress);

  for (const each of [panel, ...document.querySelectorAll(".controls")]) {
    each.hidden = false;
  }
  const place = history.state;
  drawTable(state);
  followAddress();
  // After a reload, Firefox may not find the reader's place in a page that was drawn late.
  if (place && "onscrollend" in window) scrollTo(0, place.top);
  addEventListener("scrollend", notePlace);
  document.body.classList.add("ready");
}
