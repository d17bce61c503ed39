// Has Chart.js draw one view of a chart's data. Colours come from the style sheet.

const COLOURS = 8; // c0 to c7 in base.css
const SIGNS = {
  "task changed": { glyph: "\u25a0", colour: "c5" },
  signal: { glyph: "\u25bc", colour: "c1" },
  compaction: { glyph: "\u25c6", colour: "c3" },
};
const ROW = 14; // pixels, of the labels or the signs above the plot
// The figure sets the size and handles the input, so the library has only to draw.
const STILL = { responsive: false, maintainAspectRatio: false, animation: false, events: [] };

const colourName = ({ colour }) => (typeof colour === "number" ? `c${colour % COLOURS}` : colour);
const faded = (colour, alpha) => Chart.helpers.color(colour).alpha(alpha).rgbString();

// In each column of pixels, a line keeps its ends and its extremes, so that no spike is lost.
function thinnedLine(points, columnOf) {
  const kept = [];
  for (let first = 0, next = 0; first < points.length; first = next) {
    let lowest = first;
    let highest = first;
    for (const column = columnOf(points[first]); next < points.length && columnOf(points[next]) === column; next++) {
      if (points[next].y < points[lowest].y) lowest = next;
      if (points[next].y > points[highest].y) highest = next;
    }
    for (const n of new Set([first, lowest, highest, next - 1].sort((a, b) => a - b))) kept.push(points[n]);
  }
  return kept;
}

function lineDatasets(series, view, colour, width) {
  const [low, high] = view.x;
  const columnOf = ({ x }) => Math.floor(((x - low) / (high - low)) * width);
  const points = crossing(series.points, view.x);
  return [{
    data: thinnedLine(points, columnOf).map(({ x, y }) => ({ x, y: bounded(y) })),
    borderColor: colour,
    borderWidth: series.style === "dashed" ? 1.5 : points.length > width / 4 ? 1.25 : 2,
    borderDash: series.style === "dashed" ? [6, 5] : [],
    stepped: series.style === "step",
    clip: 2,
  }];
}

// A failure is a cross at the foot. A dot that is off the chart is an arrow at the edge.
function dotDatasets(series, view, colour) {
  const points = series.points.filter(({ x }) => within(view.x, x));
  const isDense = points.length > 120;
  const kinds = [
    [({ y }) => y !== null && within(view.y, y), { pointRadius: isDense ? 2 : 3.5, pointBorderWidth: 0 }],
    [({ y }) => y === null, { pointStyle: "crossRot", pointBorderWidth: points.length > 30 ? 1 : 2 }],
    [({ y }) => y !== null && y > view.y[1], { pointStyle: "triangle" }],
    [({ y }) => y !== null && y < view.y[0], { pointStyle: "triangle", pointRotation: 180 }],
  ];
  return kinds.map(([belongs, looks]) => ({
    data: points.filter(belongs).map(({ x, y }) => ({ x, y: clamped(view.y, y ?? -Infinity) })),
    showLine: false,
    clip: false,
    pointRadius: isDense ? 3.5 : 5,
    pointBorderWidth: 0,
    borderColor: colour,
    backgroundColor: faded(colour, isDense ? 0.55 : 0.9),
    ...looks,
  }));
}

function bandDatasets({ band, style }, colour) {
  const edge = (side) => band.map((one) => ({ x: one.x, y: bounded(one[side]) }));
  if (band.length === 1) return [{ data: [...edge("low"), ...edge("high")], borderColor: colour, borderWidth: 2 }];
  const looks = { borderWidth: 0, stepped: style === "step", backgroundColor: faded(colour, 0.14) };
  return band.length ? [{ data: edge("low"), ...looks }, { data: edge("high"), fill: "-1", ...looks }] : [];
}

function scaleOptions(axis, range, isLog, most, paint) {
  const own = ownTicks(axis, range, isLog, most);
  return {
    type: isLog ? "logarithmic" : "linear",
    min: range[0],
    max: range[1],
    afterBuildTicks(scale) {
      if (own) scale.ticks = own.map((value) => ({ value }));
    },
    grid: { color: paint("rule"), borderColor: paint("muted"), drawTicks: false },
    ticks: {
      color: paint("muted"),
      padding: 7,
      maxRotation: axis.ticks ? 60 : 0,
      autoSkip: !axis.ticks,
      maxTicksLimit: most + 2,
      includeBounds: false,
      precision: axis.whole ? 0 : undefined,
      callback: (value, _, ticks) =>
        formatTick(axis, value, isLog || ticks.length < 2 ? value : ticks[1].value - ticks[0].value),
    },
  };
}

const markHeight = (area, mark, marks) =>
  area.top - 10 - (mark.kind !== "line" && marks.some(({ label }) => label) ? ROW : 0);

function drawMarks({ ctx, chartArea: area, scales }, marks, paint) {
  const isCrowded = marks.filter(({ kind }) => kind === "line").length > area.width / 30;
  const signHeight = markHeight(area, { kind: "sign" }, marks);
  let labelledUpTo = -Infinity;
  ctx.save();
  Object.assign(ctx, { font: `12px ${Chart.defaults.font.family}`, textAlign: "center", textBaseline: "middle" });
  ctx.lineWidth = 1;
  for (const mark of marks) {
    const x = Math.round(scales.x.getPixelForValue(mark.x)) + 0.5;
    const sign = SIGNS[mark.kind];
    ctx.fillStyle = ctx.strokeStyle = paint(sign?.colour ?? "muted");
    if (sign) ctx.fillText(sign.glyph, x, signHeight);
    const half = ctx.measureText(mark.label).width / 2;
    if (mark.label && x - half > labelledUpTo + 26) {
      ctx.fillText(mark.label, x, area.top - 10);
      labelledUpTo = x + half;
    }
    if (sign && mark.kind !== "task changed") continue;
    ctx.globalAlpha = isCrowded && !sign ? 0.2 : 0.8;
    ctx.setLineDash(isCrowded || sign ? [] : [3, 4]);
    ctx.beginPath();
    ctx.moveTo(x, area.top);
    ctx.lineTo(x, area.bottom);
    ctx.stroke();
    ctx.globalAlpha = 1;
  }
  ctx.restore();
}

class Plot {
  constructor(canvas) {
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    const plugins = [{ id: "marks", beforeDatasetsDraw: () => this.drawMarks?.() }];
    this.chart = new Chart(canvas, { type: "line", plugins, options: { ...STILL } });
  }

  draw(data, view, width, height) {
    const style = getComputedStyle(document.documentElement);
    const paint = (name) => style.getPropertyValue(`--${name}`).trim();
    const datasets = data.series.flatMap((series) => {
      const colour = paint(colourName(series));
      const drawn = (isDots(series) ? dotDatasets : lineDatasets)(series, view, colour, width);
      return [...bandDatasets(series, colour), ...drawn.filter((one) => one.data.length)];
    });
    const x = scaleOptions(data.x, view.x, false, Math.max(Math.floor(width / 90), 4), paint);
    const y = scaleOptions(data.y, view.y, view.isLog, Math.floor(height / 42), paint);
    x.grid.drawOnChartArea = false;
    x.title = { display: Boolean(data.x.label), text: data.x.label, color: paint("muted"), padding: 0 };
    y.grid.drawBorder = false;
    const rows = data.marks.some(({ label }) => label) + data.marks.some(({ kind }) => kind !== "line");
    this.drawMarks = () => drawMarks(this.chart, data.marks.filter((mark) => within(view.x, mark.x)), paint);
    this.chart.data.datasets = datasets.map((one, n) => ({ order: -n, ...one })); // later ones on top
    this.chart.options = {
      ...STILL,
      parsing: false,
      elements: { point: { radius: 0 }, line: { borderJoinStyle: "round" } },
      layout: { padding: { top: 8 + rows * ROW, right: 8 } },
      plugins: { legend: false, tooltip: false },
      scales: { x, y },
    };
    this.chart.resize(width, height); // which does nothing if the size is the same
    this.chart.update();
  }

  fits({ clientWidth, clientHeight }) {
    return this.chart.width === clientWidth && this.chart.height === clientHeight;
  }

  get area() {
    return this.chart.chartArea;
  }

  pixelOf(axis, value) {
    return this.chart.scales[axis].getPixelForValue(value);
  }

  valueAt(axis, pixel) {
    return this.chart.scales[axis].getValueForPixel(pixel);
  }
}
