// The searchable list of the configurations that were not run.

for (const entry of notRun) entry.words = searchable(entry.settings ?? entry.config, entry.rule, entry.reason);

function notRunRow({config, reason}) {
  const cells = Object.entries({Configuration: config, Why: reason}).map(([label, text]) => {
    const cell = element("td", {className: label === "Configuration" ? "config" : ""}, text);
    cell.dataset.label = label;
    return cell;
  });
  return element("tr", {}, ...cells);
}

const showNotRun = pager(
    {table: byId("not-run"), count: byId("not-run-count"), previous: byId("not-run-previous"), next: byId("not-run-next")},
    notRunRow, "Nothing on this page matches");

function refreshNotRun() {
  const matches = matcher(byId("not-run-filter").value);
  showNotRun(notRun.filter((entry) => matches(entry.words)));
}

if (sweep.unlisted > 0) {
  byId("not-run-note").textContent = `To keep this page small, ${formatNumber(sweep.unlisted)} more are left out of ` +
    "this list and of the map. Find any of them with: partune report DB --where NAME=VALUE";
}
byId("not-run-filter").oninput = refreshNotRun;
refreshNotRun();
