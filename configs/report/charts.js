// The four charts. Series differ in shape as well as in colour.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function dots(label, data, name, more = {}) {
  const isCrowded = data.length > 300;
  return {label, data, borderColor: colour(name), borderWidth: 0,
          backgroundColor: colour(name) + (isCrowded ? "70" : ""), pointRadius: isCrowded ? 1.5 : 3.5,
          pointHoverRadius: 6, order: 3, ...more};
}

function line(label, data, name, more = {}) {
  return dots(label, data, name,
              {showLine: true, borderWidth: 2, pointRadius: 0, pointStyle: "line", order: 2, ...more});
}

const guide = (label, data, name, dash = [6, 4]) => line(label, data, name, {borderWidth: 1.5, borderDash: dash});
const winnerMark = (data) => dots(sweep.bestName, data, "text",
                                  {pointStyle: "rectRot", pointRadius: 7, pointHoverRadius: 9, order: 1});

const ownMark = (data) => dots("Your settings", data, "text", {
  pointStyle: "circle", backgroundColor: "transparent", borderWidth: 1.5, pointRadius: 9, pointHoverRadius: 10, order: 1});
const barredMark = (data) => dots("Cannot win", data, "warn", {pointStyle: "triangle", pointRadius: 5});

function axis(title, more = {}) {
  return {type: "linear", title: {display: true, text: title}, grace: "4%",
          grid: {color: colour("line"), drawBorder: false, tickLength: 6},
          ticks: {maxTicksLimit: 7, maxRotation: 0, includeBounds: false, callback: formatNumber}, ...more};
}

const scoreAxis = (more) => axis(sweep.maximize ? sweep.metric : [sweep.metric, "(lower is better)"], more);

function describePoint({raw}) {
  if (!raw.trial) return `${formatNumber(raw.x)}: ${formatNumber(raw.y)}`;
  const {id, config, outcome, detail, score, measured} = raw.trial;
  const scaled = score === measured ? [] : [`${formatNumber(score)} for equal work`];
  return [`Trial ${id}: ${config}`, `${outcome}, ${detail}`.slice(0, 70), ...scaled];
}

// A limit is named along its line: the first on its right, the second on its left.
function labelLimits({ctx, chartArea, scales, data}) {
  data.datasets.filter((each) => each.isLimit).forEach((limit, index) => {
    ctx.save();
    ctx.translate(scales.x.getPixelForValue(limit.data[0].x), chartArea.bottom - 6);
    ctx.rotate(-Math.PI / 2);
    Object.assign(ctx, {fillStyle: limit.borderColor, font: `11px ${Chart.defaults.font.family}`,
                        textAlign: "left", textBaseline: "middle"});
    ctx.fillText(limit.label, 0, index === 0 ? 9 : -9);
    ctx.restore();
  });
}

// Without datasets, the chart gives way to the excuse.
function draw(id, datasets, scales, excuse) {
  const canvas = byId(id);
  Chart.getChart(canvas)?.destroy();
  datasets = datasets.filter((each) => each.data.length > 0);
  if (datasets.length === 0) {
    canvas.parentNode.dataset.empty = excuse;
    return;
  }
  delete canvas.parentNode.dataset.empty;
  Chart.defaults.color = colour("muted");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  const onClick = (_, hits) => {
    const trial = hits.map((hit) => datasets[hit.datasetIndex].data[hit.index].trial).find(Boolean);
    if (trial) choose(trial, canvas);
  };
  const isMark = (item, _, items) => item === (items.find((each) => each.raw.trial) ?? items[0]);
  new Chart(canvas, {
    type: "scatter",
    data: {datasets},
    plugins: [{afterDatasetsDraw: labelLimits}],
    options: {
      animation: false, maintainAspectRatio: false, scales, onClick,
      interaction: {mode: "nearest", intersect: true},
      elements: {point: {hitRadius: 5}},
      plugins: {
        legend: {position: "bottom",
                 labels: {usePointStyle: true, boxWidth: 7, boxHeight: 7, padding: 14,
                          filter: (item) => !datasets[item.datasetIndex].isLimit}},
        tooltip: {displayColors: false, filter: isMark, callbacks: {title: () => "", label: describePoint}},
      },
    },
  });
}

// The trials that beat all those before them.
function records(ordered, scoreOf) {
  const front = [];
  for (const trial of ordered) {
    if (front.length === 0 || isBetter(scoreOf(trial), scoreOf(front.at(-1)))) front.push(trial);
  }
  return front;
}

function drawProgress() {
  const lastS = largest(trials.map((trial) => trial.end));
  const [unitS, unit] = lastS > 7200 ? [3600, "hours"] : lastS > 180 ? [60, "minutes"] : [1, "seconds"];
  const xOf = (trial) => lastS > 0 ? trial.end / unitS : trial.id;
  const at = (trial) => ({x: xOf(trial), y: trial.score, trial});
  const safe = ranked.filter((trial) => trial.safe).sort((a, b) => xOf(a) - xOf(b));
  const best = records(safe, (trial) => trial.score).map(at);
  if (best.length > 0) best.push({x: largest(trials.map(xOf)), y: best.at(-1).y});
  const failures = trials.filter(hasFailed).map((trial) => ({...at(trial), y: 0.03}));
  draw("progress", [
    winnerMark(winner ? [at(winner)] : []),
    line("Best so far", best, "accent", {stepped: true}),
    ownMark(ranked.filter(isOwn).map(at)),
    dots("Trial", safe.map(at), "dot"),
    barredMark(ranked.filter((trial) => !trial.safe).map(at)),
    dots("Failed", failures, "warn", {pointStyle: "crossRot", borderWidth: 1.5, pointRadius: 5, yAxisID: "floor"}),
  ], {
    x: axis(lastS > 0 ? `${unit} of trials` : "trial", {min: 0, max: 1.04 * largest(trials.map(xOf))}),
    y: scoreAxis({grace: 0, display: ranked.length > 0, beginAtZero: true}),
    floor: {type: "linear", axis: "y", display: false, min: 0, max: 1},
  }, sweep.hiddenTrials > 0 ? "No finished trial matches the selection." : "No trial has finished.");
}

function memoryUnit(mostMib) {
  return mostMib >= 1e4 ? {mib: 1024, name: "GiB"} : {mib: 1, name: "MiB"};
}

function drawPareto() {
  // One point for each configuration: its pooled score, and the most memory that it used.
  const byPlace = new Map();
  for (const trial of ranked.filter((each) => each.memory !== null)) {
    if (!(byPlace.get(trial.place)?.memory >= trial.memory)) byPlace.set(trial.place, trial);
  }
  const all = [...byPlace.values()].sort((a, b) => a.memory - b.memory || a.place - b.place);
  const safe = all.filter((trial) => trial.safe);
  const mostMib = largest([sweep.deviceMemory ?? 0, sweep.memoryLimit ?? 0, all.at(-1)?.memory ?? 0]);
  const unit = memoryUnit(mostMib);
  const at = (trial) => ({x: trial.memory / unit.mib, y: trial.pooled, trial});
  const limit = (label, mib, dash) => {
    const ends = mib === null || all.length === 0 ? [] : [0, 1].map((y) => ({x: mib / unit.mib, y}));
    return {...guide(label, ends, "warn", dash), yAxisID: "full", pointHitRadius: 0, isLimit: true};
  };
  draw("pareto", [
    winnerMark(all.filter((trial) => trial.place === 1 && sweep.winnerId !== null).map(at)),
    line("Pareto front", records(safe, (trial) => trial.pooled).map(at), "accent",
         {stepped: true, pointRadius: 4, pointStyle: "rect"}),
    dots("Configuration", safe.map(at), "dot"),
    barredMark(all.filter((trial) => !trial.safe).map(at)),
    ownMark(all.filter(isOwn).map(at)),
    limit("Device's memory", sweep.deviceMemory),
    limit("Limit for the winner", sweep.memoryLimit === sweep.deviceMemory ? null : sweep.memoryLimit, [2, 3]),
  ], {
    x: axis(`peak memory (${unit.name})`, {min: 0, max: 1.08 * mostMib / unit.mib}),
    y: scoreAxis({grace: "8%"}),
    full: {type: "linear", axis: "y", display: false, min: 0, max: 1},
  }, `No ${sweep.hiddenTrials > 0 ? "listed" : "successful"} trial reported its memory.`);
}

function drawPredicted() {
  const isScore = byId("predicted-kind").value === "score";
  const [guess, fact] = isScore ? ["predictedScore", "score"] : ["predictedMemory", "memory"];
  const known = ranked.filter((trial) => trial[guess] !== null && trial[fact]);
  const unit = memoryUnit(isScore ? 0 : largest(known.map((trial) => trial[fact])));
  const points = known.map((trial) => ({x: trial[guess] / unit.mib, y: trial[fact] / unit.mib, trial}));
  const values = points.flatMap(({x, y}) => [x, y]);
  const ends = values.length === 0 ? [] : [-largest(values.map((value) => -value)), largest(values)];
  const errors = points.map(({x, y}) => Math.abs(x / y - 1)).sort((a, b) => a - b);
  byId("predicted-text").textContent = errors.length === 0 ? "" :
    `Each prediction was made before its trial. The median error is ${(100 * errors[errors.length >> 1]).toFixed(1)}%.`;
  const name = isScore ? sweep.metric : `memory (${unit.name})`;
  draw("predicted", [
    winnerMark(points.filter(({trial}) => trial === winner)),
    dots("Trial", points, "dot"),
    guide("Exactly as predicted", ends.map((end) => ({x: end, y: end})), "muted"),
  ], {x: axis(`predicted ${name}`), y: axis("measured")}, `There are no such predictions${sweep.hiddenTrials > 0 ? " for the listed trials" : ""}.`);
}

function drawCurve() {
  const points = [];
  const curve = chosen?.curve ?? [];
  for (let at = 0; at < curve.length; at += 3) {
    if (curve[at + 1] !== null) points.push({x: curve[at], y: curve[at + 1], steady: curve[at + 2]});
  }
  const ends = points.length > 0 && chosen.measured !== null ? [points[0], points.at(-1)] : [];
  const steps = axis("step", {grace: 0, offset: true});
  steps.ticks.precision = 0;
  const margin = 0.05 * Math.abs(chosen?.measured);
  const aroundScore = margin ? {suggestedMin: chosen.measured - margin, suggestedMax: chosen.measured + margin} : {};
  draw("curve", [
    line("Counted", points.filter((point) => point.steady), "accent",
         {pointStyle: "circle", pointRadius: points.length > 60 ? 0 : 3}),
    dots("Left out", points.filter((point) => !point.steady), "dot",
         {pointStyle: "triangle", pointRadius: 5}),
    guide("Score", ends.map(({x}) => ({x, y: chosen.measured})), "muted"),
  ], {x: steps, y: axis("score", aroundScore)}, "No steps are on record.");
}

function drawLosses() {
  const marks = ["rect", "triangle", "crossRot", "rectRot", "star", "circle"];
  const steps = axis("step", {grace: 0});
  steps.ticks.precision = 0;
  draw("losses", sweep.losses.map(({config, isSound, points}, at) =>
    line(config, points, isSound ? "accent" : "warn",
         {borderDash: isSound ? [] : [6, 4], pointStyle: marks[at], pointRadius: points.length > 60 ? 0 : 3})),
       {x: steps, y: axis("loss")}, "No loss is on record.");
}

function drawAll() {
  if (sweep.losses.length > 0) drawLosses();
  drawProgress();
  drawPareto();
  drawPredicted();
  drawCurve();
}

drawAll();
document.addEventListener("theme", drawAll);
document.addEventListener("chosen", drawCurve);
byId("predicted-kind").onchange = drawPredicted;
