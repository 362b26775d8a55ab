// The table of trials.

const OUTCOME_MARKS = {ok: "✓", running: "…", unfinished: "…", interrupted: "…"};

const COLUMNS = [
  {title: "#", key: "place", kind: "number", show: (place) => place === 1 && sweep.winnerId !== null ? "★ 1" : place},
  {title: "Trial", key: "id", kind: "number"},
  {title: "Configuration", key: "config", kind: "config"},
  {title: "Outcome", key: "outcome", kind: "outcome", show: (name) => `${OUTCOME_MARKS[name] ?? "✕"} ${name}`},
  {title: "Score", key: "score", kind: "number", show: formatNumber, descends: sweep.maximize},
  {title: "Pooled", key: "pooled", kind: "number", show: formatNumber, descends: sweep.maximize},
  {title: "Memory", key: "memory", kind: "number", show: formatMemory},
  {title: "Time", key: "duration", kind: "number", show: formatSeconds},
  {title: "Remarks", key: "remark", kind: "why"},
];

for (const trial of trials) {
  const purpose = ["search", "baseline"].includes(trial.purpose) ? null : trial.purpose.replace("_", "-");
  const remarks = trial.place === null ? [trial.detail] : [trial.remarks, trial.notes, purpose];
  trial.remark = [isOwn(trial) && "your settings", ...remarks].filter(Boolean).join(", ") || null;
  trial.words = searchable(trial.id, trial.settings ?? trial.config, trial.outcome, trial.remark,
                           hasFailed(trial) && "failed", trial.outcome === "oom" && "out of memory",
                           isOwn(trial) && "baseline");
}

const view = {column: null, descends: false};

function compareTrials(one, other) {
  const [a, b] = [one[view.column.key], other[view.column.key]];
  if (a === null || b === null) return (a === null) - (b === null);
  return (typeof a === "number" ? a - b : naturally(a, b)) * (view.descends ? -1 : 1);
}

function trialRow(trial) {
  const cells = COLUMNS.map(({key, kind, show = String}) => {
    const text = trial[key] === null ? "" : String(show(trial[key]));
    return element("td", {className: kind, title: kind === "why" ? text : ""}, text);
  });
  const row = element("tr", {className: hasFailed(trial) ? "failure" : "", trial}, ...cells);
  row.onclick = () => choose(trial, row);
  row.onkeydown = (event) => { if (event.key === "Enter") row.onclick(); };
  row.onfocus = () => { if (isDocked() && row.matches(":focus-visible")) row.onclick(); };
  return row;
}

function markChosen() {
  for (const row of byId("trials").tBodies[0].rows) row.setAttribute("aria-current", row.trial === chosen);
}

const showTrials = pager(
    {table: byId("trials"), count: byId("count"), previous: byId("previous"), next: byId("next")},
    trialRow, "No trial matches", () => {
      useArrowKeys([...byId("trials").tBodies[0].rows].map((row) => [row]));
      markChosen();
    });

function refreshTable() {
  const matches = matcher(byId("filter").value);
  const outcome = byId("outcome").value;
  const rows = trials.filter((trial) => (!outcome || trial.outcome === outcome) && matches(trial.words));
  showTrials(view.column ? rows.sort(compareTrials) : rows);
}

function heading(column) {
  const button = element("button", {type: "button"}, column.title);
  const cell = element("th", {scope: "col", className: column.kind === "number" ? "number" : ""}, button);
  button.onclick = () => {
    view.descends = view.column === column ? !view.descends : Boolean(column.descends);
    view.column = column;
    for (const other of cell.parentNode.cells) other.removeAttribute("aria-sort");
    cell.setAttribute("aria-sort", view.descends ? "descending" : "ascending");
    refreshTable();
  };
  return cell;
}

byId("trials").tHead.rows[0].append(...COLUMNS.map(heading));
for (const outcome of new Set(trials.map((trial) => trial.outcome))) {
  byId("outcome").append(element("option", {value: outcome}, outcome));
}
byId("filter").oninput = byId("outcome").onchange = refreshTable;
document.addEventListener("chosen", markChosen);
refreshTable();
