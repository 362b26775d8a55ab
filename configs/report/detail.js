// The details of one trial, or of a candidate that was not run. Once the reader chooses one, they
// dock at the bottom of the window, so that both they and the reader's place stay in view.

let chosen = winner ?? own ?? trials[0];

function describeChosen() {
  if (!chosen) return;
  const isTrial = chosen.id !== undefined;
  byId("detail-title").replaceChildren(isTrial ? `Trial ${chosen.id} ` : "Not run ",
                                       element("span", {className: "muted"}, chosen.config));
  const lines = !isTrial ? [chosen.reason] : [
    [chosen.outcome, chosen.detail].filter(Boolean).join(": "),
    chosen.score !== chosen.measured && `For equal work, its score counts as ${formatNumber(chosen.score)}`,
    chosen.place && `Place ${chosen.place}, by its candidate's pooled score of ${formatNumber(chosen.pooled)}`,
    chosen.remarks && `Remarks: ${chosen.remarks}`,
    chosen.reason && `Why it ran: ${chosen.reason}`,
    chosen.logs && `Logs: ${sweep.folder}/${chosen.logs}`,
  ];
  byId("detail-text").textContent = lines.filter(Boolean).join("\n");
}

const isDocked = () => document.documentElement.classList.contains("docked");
let chosenFrom = null;

function choose(subject, source) {
  chosen = subject;
  chosenFrom = source;
  document.documentElement.classList.add("docked");
  describeChosen();
  document.dispatchEvent(new Event("chosen"));
  source.scrollIntoView({block: "nearest", inline: "nearest"});
}

function undock() {
  if (!isDocked()) return;
  if (byId("detail").contains(document.activeElement)) chosenFrom.focus();
  document.documentElement.classList.remove("docked");
}

byId("detail-close").onclick = undock;
document.addEventListener("keydown", (event) => { if (event.key === "Escape") undock(); });
describeChosen();
