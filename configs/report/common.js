// The sweep's data, and what every part of the page uses. Its text only ever goes into textContent.
"use strict";

const byId = (id) => document.getElementById(id);
const sweep = JSON.parse(byId("data").textContent);
const trials = sweep.trials;
const ranked = trials.filter((trial) => trial.place !== null);
const winner = trials.find((trial) => trial.id === sweep.winnerId);
const own = trials.find((trial) => trial.id === sweep.ownId);
const isOwn = (trial) => trial.config === own?.config;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const fewDigits = new Intl.NumberFormat("en", {maximumSignificantDigits: 4});
const noFraction = new Intl.NumberFormat("en", {maximumFractionDigits: 0});
const formatNumber = (value) => (Math.abs(value) < 1000 ? fewDigits : noFraction).format(value);
const formatMemory = (mib) => mib < 1e4 ? `${mib.toFixed(0)} MiB` : `${(mib / 1024).toFixed(1)} GiB`;
const formatSeconds = (s) => s < 120 ? `${s.toFixed(1)} s` : `${(s / 60).toFixed(1)} min`;

const isBetter = (score, other) => sweep.maximize ? score > other : score < other;
const isUnfinished = (trial) => ["running", "unfinished", "interrupted"].includes(trial.outcome);
const hasFailed = (trial) => trial.outcome !== "ok" && !isUnfinished(trial);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);

// 1 for the winner's speed, 0.5 for half of it.
function relativeSpeed(score) {
  const ratio = sweep.maximize ? score / sweep.winnerScore : sweep.winnerScore / score;
  return Number.isFinite(ratio) ? ratio : 0;
}

const naturally = new Intl.Collator("en", {numeric: true}).compare;

// What matcher() searches: lower case, with underscores for hyphens and a space at both ends.
const searchable = (...texts) => ` ${texts.filter(Boolean).join(" ")} `.toLowerCase().replaceAll("-", "_");

// A label spells a dimension as mp4, sp or recompute=full, and leaves out some that are neutral.
function settingTest(name, value) {
  const known = Object.entries(sweep.dimensions).find(([key, [label]]) => name === key || name === label);
  const [label, neutral] = known?.[1] ?? [name];
  const isNamed = new RegExp(` ${label.replace(/\W/g, "\\$&")}[\\d= ]`);
  const spellings = [`${name}=`, `${label === "granularity" ? "recompute" : label}=`, label].map((start) => ` ${start}${value} `);
  const isSwitch = neutral === "False";
  return (words) => spellings.some((each) => words.includes(each)) || (isNamed.test(words) ?
    isSwitch && ["true", "1", "on"].includes(value) :
    isSwitch ? ["false", "0", "off"].includes(value) : /\d/.test(neutral) && value === neutral);
}

// A test of a searchable text. A setting may be written as mbs4, micro_batch_size=4 or --mbs 4. A term that
// ends in a digit must be a whole word, so that mbs1 does not find mbs16.
function matcher(query) {
  const plain = query.replace(/(^|\s)--([\w.-]+)\s+(?=[^\s-])/g, "$1$2=").replace(/(^|\s)--/g, "$1");
  const tests = searchable(plain).split(/\s+/).filter(Boolean).map((term) => {
    const [, name, value] = term.match(/^([^=]+)=(.+)$/) ?? [];
    const isWhole = name ? settingTest(name, value) : (words) => words.includes(` ${term} `);
    return (words) => isWhole(words) || (!/\d$/.test(term) && words.includes(term));
  });
  return (words) => tests.every((test) => test(words));
}

// Keeps one page of a long list in the table, so that its length does not matter. Returns the
// function that sets the list.
function pager({table, count, previous, next}, toRow, nothing, onShown = () => {}) {
  const PAGE_ROWS = 25;
  function show(items, first) {
    const shown = items.slice(first, first + PAGE_ROWS);
    const focused = document.activeElement;
    table.tBodies[0].replaceChildren(...shown.map(toRow));
    count.textContent = shown.length === 0 ? nothing :
      `${first + 1} to ${first + shown.length} of ${formatNumber(items.length)}`;
    previous.disabled = first === 0;
    next.disabled = first + PAGE_ROWS >= items.length;
    previous.hidden = next.hidden = items.length <= PAGE_ROWS;
    previous.onclick = () => show(items, first - PAGE_ROWS);
    next.onclick = () => show(items, first + PAGE_ROWS);
    if (focused.disabled) (focused === next ? previous : next).focus();
    onShown();
  }
  return (items) => show(items, 0);
}

// Makes a grid of elements one stop for Tab, inside which the arrow keys move. Gaps are null.
function useArrowKeys(grid, start = grid.flat().find(Boolean)) {
  const MOVES = {ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1]};
  let stop = start;
  function neighbour(row, column, key) {
    const line = grid[row].length > 1 ? grid[row] : grid.flat();
    if (key === "Home" || key === "End") return line.filter(Boolean).at(key === "Home" ? 0 : -1);
    const [down, right] = MOVES[key];
    if (down === 0) return (right > 0 ? grid[row].slice(column + 1) : grid[row].slice(0, column).reverse()).find(Boolean);
    const distance = (item) => Math.abs(grid[row + down].indexOf(item) - column);
    return grid[row + down]?.filter(Boolean).sort((a, b) => distance(a) - distance(b))[0];
  }
  grid.forEach((items, row) => items.forEach((item, column) => {
    if (!item) return;
    item.tabIndex = item === stop ? 0 : -1;
    item.addEventListener("focus", () => {
      stop.tabIndex = -1;
      stop = item;
      stop.tabIndex = 0;
    });
    item.addEventListener("keydown", (event) => {
      if (event.altKey || !(event.key in MOVES || event.key === "Home" || event.key === "End")) return;
      event.preventDefault();
      const target = neighbour(row, column, event.key);
      target?.focus({preventScroll: true});
      target?.scrollIntoView({block: "nearest", inline: "nearest"});
    });
  }));
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "☀ Light" : "☾ Dark";
  document.dispatchEvent(new Event("theme"));
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(systemIsDark.matches);
systemIsDark.addEventListener("change", () => setTheme(systemIsDark.matches));
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");

for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", async () => {
    const source = byId(button.dataset.copies);
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      // A page that came over plain HTTP has only this older way.
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
  });
}
