// The map: a cell for each candidate. One dimension that varies makes the columns, grouped by
// recompute, and all the others make the rows.

const FIRST_MAP_ROWS = 14;
const MORE_MAP_ROWS = 100;
const MOST_MAP_COLUMNS = 16;
const [LAYOUT, RECOMPUTE, MICRO_BATCH] = [0, 1, 2];
const RECOMPUTE_ORDER = ["no recompute", "recompute=core_attn", "recompute=full_attn", "recompute=full"];

const notRun = sweep.pruned.map(([config, rule, reason, position, settings]) => ({config, rule, reason, position, settings}));

// Of the trials of one candidate, the first in this order speaks for it.
function precedence(entry) {
  if (entry.id === undefined) return 4e9;
  return entry.place ?? (entry.outcome === "running" ? 1e9 : entry.counts ? 2e9 : 3e9) - entry.id;
}

const mapped = [
  ...trials.filter((trial) => trial.place !== null || trial.outcome !== "ok"),
  ...notRun.filter((entry) => entry.position),
].sort((a, b) => precedence(a) - precedence(b));

const labelOf = (entry, facet) => entry.position[facet] ?? "";
const labelCounts = sweep.facets.map((_, facet) => new Set(mapped.map((entry) => labelOf(entry, facet))).size);
const varying = [...sweep.facets.keys()].filter((facet) => labelCounts[facet] > 1);

function compareLabels(a, b) {
  const [x, y] = [a, b].map((label) => Number(label.slice(label.indexOf("=") + 1)));
  return RECOMPUTE_ORDER.indexOf(a) - RECOMPUTE_ORDER.indexOf(b) || x - y || naturally(a, b);
}

function arrangeMap(across) {
  const isGrouped = across !== RECOMPUTE && varying.includes(RECOMPUTE);
  const down = [...new Set([LAYOUT, ...varying])].filter((facet) => facet !== across && facet !== RECOMPUTE);
  const rows = new Map();
  const columns = new Map();
  for (const entry of mapped) {
    const column = {group: isGrouped ? labelOf(entry, RECOMPUTE) : "", label: labelOf(entry, across)};
    const key = JSON.stringify(column);
    columns.set(key, {key, ...column});
    const row = down.map((facet) => labelOf(entry, facet)).filter(Boolean).join(" ");
    if (!rows.has(row)) rows.set(row, new Map());
    if (!rows.get(row).has(key)) rows.get(row).set(key, entry);
  }
  return {rows: [...rows],
          columns: [...columns.values()].sort((a, b) => compareLabels(a.group, b.group) || compareLabels(a.label, b.label))};
}

function mapButton(entry) {
  const isTrial = entry.id !== undefined;
  const speed = entry.place ? relativeSpeed(entry.pooled) : 0;
  const [kind, text] = !isTrial ? ["pruned", "·"] :
    entry.place === 1 && sweep.winnerId !== null ? ["ok winner", "★"] :
    entry.place ? [entry.safe ? "ok" : "ok barred", sweep.winnerId === null ? "ok" : (100 * speed).toFixed(0)] :
    isUnfinished(entry) ? ["running", "…"] :
    entry.outcome === "oom" ? ["oom", "OOM"] : ["failed", "✕"];
  const title = !isTrial ? `Not run, ${entry.config}: ${entry.reason}` :
    `Trial ${entry.id}, ${entry.config}: ${[isOwn(entry) && "your settings", entry.outcome, entry.detail, entry.remarks].filter(Boolean).join(", ")}`;
  const button = element("button", {type: "button", className: `cell ${kind}`, title}, text);
  button.classList.toggle("own", isOwn(entry));
  button.setAttribute("aria-label", title);
  button.style.setProperty("--heat", 0.06 + 0.5 * Math.min(Math.max(speed, 0), 1) ** 3);
  button.onclick = () => {
    byId("map-note").textContent = title;
    choose(entry, button);
  };
  button.onfocus = () => { if (isDocked() && button.matches(":focus-visible")) button.onclick(); };
  return button;
}

function mapHead(columns) {
  const groups = [...new Set(columns.map((column) => column.group))].filter(Boolean).map((name) => element(
      "th", {colSpan: columns.filter((column) => column.group === name).length, scope: "colgroup"}, name));
  const labels = columns.map((column) => element("th", {scope: "col"}, column.label));
  return element("thead", {}, ...[groups, labels].filter((cells) => cells.length > 0)
      .map((cells) => element("tr", {}, element("td"), ...cells)));
}

// Returns the buttons, row by row.
function drawMap(map, rowCount) {
  const shown = map.rows.slice(0, rowCount);
  const grid = shown.map(([, cells]) => map.columns.map(({key}) => cells.has(key) ? mapButton(cells.get(key)) : null));
  const rows = shown.map(([label], at) => element(
      "tr", {}, element("th", {scope: "row", className: "config"}, label),
      ...grid[at].map((button) => element("td", {}, button ?? ""))));
  byId("map").replaceChildren(mapHead(map.columns), element("tbody", {}, ...rows));
  useArrowKeys(grid, byId("map").querySelector(".winner") ?? undefined);
  const hidden = map.rows.length - rowCount;
  Object.assign(byId("map-more"), {
    hidden: hidden <= 0,
    textContent: `Show more rows (${hidden} hidden)`,
    onclick: () => drawMap(map, rowCount + MORE_MAP_ROWS)[rowCount].find(Boolean).focus(),
  });
  return grid;
}

const columnChoices = varying.filter((facet) => facet !== LAYOUT && labelCounts[facet] <= MOST_MAP_COLUMNS);
const firstAcross = columnChoices.includes(MICRO_BATCH) ? MICRO_BATCH : columnChoices.at(-1) ?? MICRO_BATCH;
byId("map-columns").append(...columnChoices.map(
    (facet) => element("option", {value: facet, selected: facet === firstAcross}, sweep.facets[facet])));
byId("map-choice").hidden = columnChoices.length < 2;
byId("map-columns").onchange = (event) => drawMap(arrangeMap(Number(event.target.value)), FIRST_MAP_ROWS);
byId("own-key").hidden = !own;
byId("map-card").hidden = mapped.length === 0;
drawMap(arrangeMap(firstAcross), FIRST_MAP_ROWS);
