// The map: a row for each parallel layout, a column for each recompute level and micro batch size.

const FIRST_LAYOUTS = 14;
const MORE_LAYOUTS = 100;
const RECOMPUTE_NAMES = ["no recompute", "recompute core_attn", "recompute full_attn", "recompute full"];

// Where other dimensions put several candidates in one cell, the lowest precedence speaks for it.
function precedence({trial}) {
  if (!trial) return 3e9;
  return trial.place ?? (trial.outcome === "oom" ? 1e9 : 2e9);
}

function gatherLayouts() {
  const entries = [
    ...trials.filter((trial) => trial.place !== null || (trial.counts && hasFailed(trial) && trial.outcome !== "unfinished"))
        .map((trial) => ({position: trial.position, trial})),
    ...sweep.pruned.map(([position, reason]) => ({position, reason})),
  ].sort((a, b) => precedence(a) - precedence(b));
  const rows = new Map();
  const columns = new Map();
  for (const entry of entries) {
    const [layout, microBatch, recompute] = entry.position;
    const key = `${recompute} ${microBatch}`;
    columns.set(key, {key, microBatch, recompute});
    if (!rows.has(layout)) rows.set(layout, new Map());
    if (!rows.get(layout).has(key)) rows.get(layout).set(key, entry);
  }
  return {rows: [...rows],
          columns: [...columns.values()].sort((a, b) => a.recompute - b.recompute || a.microBatch - b.microBatch)};
}

function mapCell(entry) {
  if (!entry) return element("td");
  const {trial, reason} = entry;
  const speed = trial?.place ? relativeSpeed(trial.pooled) : 0;
  const [kind, text] = !trial ? ["pruned", "·"] :
    trial.place === 1 ? ["ok winner", "★"] :
    trial.place ? ["ok", (100 * speed).toFixed(0)] :
    trial.outcome === "oom" ? ["oom", "OOM"] : ["failed", "✕"];
  const title = trial ? `Trial ${trial.id}, ${trial.config}: ${trial.outcome}, ${trial.detail}` : `Pruned: ${reason}`;
  const button = element("button", {type: "button", className: `cell ${kind}`, title, ariaLabel: title}, text);
  button.style.setProperty("--heat", 0.06 + 0.5 * Math.min(Math.max(speed, 0), 1) ** 3);
  button.onclick = () => {
    byId("map-note").textContent = title;
    if (trial) choose(trial);
  };
  return element("td", {}, button);
}

function mapHead(columns) {
  const groups = RECOMPUTE_NAMES
      .map((name, level) => [name, columns.filter((column) => column.recompute === level).length])
      .filter(([, span]) => span > 0)
      .map(([name, span]) => element("th", {colSpan: span, scope: "colgroup"}, name));
  const batches = columns.map((column) => element("th", {scope: "col"}, `mbs${column.microBatch}`));
  return element("thead", {}, element("tr", {}, element("td"), ...groups),
                 element("tr", {}, element("td"), ...batches));
}

const layouts = gatherLayouts();

function drawMap(rowCount) {
  const rows = layouts.rows.slice(0, rowCount).map(([layout, cells]) => element(
      "tr", {}, element("th", {scope: "row", className: "config"}, layout),
      ...layouts.columns.map((column) => mapCell(cells.get(column.key)))));
  byId("map").replaceChildren(mapHead(layouts.columns), element("tbody", {}, ...rows));
  const hidden = layouts.rows.length - rowCount;
  Object.assign(byId("map-more"), {
    hidden: hidden <= 0,
    textContent: `Show more layouts (${hidden} hidden)`,
    onclick: () => drawMap(rowCount + MORE_LAYOUTS),
  });
}

drawMap(FIRST_LAYOUTS);
