// The values that a person can point at, and the words for them.
// A target is a point with its series, or a mark. Text only ever enters the page as text nodes.

function make(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// In order of x. A point that several series share is one target, and a target line is none.
function targetsOf({ series, marks }) {
  const anchored = new Map();
  const others = marks.map((mark) => ({ ...mark, isMark: true }));
  for (const one of series.filter(({ style }) => style !== "dashed")) {
    const isOutline = !isDots(one) && one.points.some(({ label }) => label); // of dots in another series
    for (const point of isOutline ? [] : one.points) {
      if (point.anchor) anchored.set(point.anchor, { ...point, series: one });
      else others.push({ ...point, series: one });
    }
  }
  return [...anchored.values(), ...others].sort((a, b) => a.x - b.x);
}

function pixelsOf(target, { plot, view, data }) {
  const left = plot.pixelOf("x", target.x);
  if (target.isMark) return [left, markHeight(plot.area, target, data.marks)];
  return [left, plot.pixelOf("y", clamped(view.y, target.y ?? -Infinity))];
}

// A line is followed by x alone, or a spike could never be reached.
function nearestTarget(figure, [left, top]) {
  const isAbove = top < figure.plot.area.top - 4;
  let nearest = null;
  let least = Infinity;
  for (const target of figure.targets) {
    if (!within(figure.view.x, target.x) || (target.isMark && !isAbove)) continue;
    const [x, y] = pixelsOf(target, figure);
    const distance = Math.hypot(x - left, (y - top) * (target.isMark || isDots(target.series) ? 1 : 0.05));
    if (distance <= least) [nearest, least] = [target, distance];
  }
  return nearest;
}

function swatch(series) {
  const isFailures = series.points.length && series.points.every(({ y }) => y === null);
  return make("i", `${colourName(series)} ${isFailures ? "crosses" : series.style}`);
}

function valueRow(series, point, data) {
  const band = series.band.find(({ x, low, high }) => x === point.x && low !== high);
  const value = point.y === null ? "failed" : formatNumber(point.y, series.band.length ? 6 : 10);
  const interval = band ? ` (${formatNumber(band.low, 6)} to ${formatNumber(band.high, 6)})` : "";
  const name = point.label ? data.choice?.name : series.name;
  return make("div", "", swatch(series), make("b", "", value), `${interval} ${name ?? ""}`);
}

// On a line, every line's value at that x is given, so that they can be compared.
function describeTarget(target, data) {
  const across = formatValue(data.x, target.x);
  const where = data.x.label && make("small", "", `${data.x.label}: ${across}`);
  if (target.isMark) return [make("div", "", target.title)];
  if (isDots(target.series)) return [valueRow(target.series, target, data), make("div", "", target.label ?? ""), where];
  const rows = data.series.filter((one) => !isDots(one)).flatMap((one) => {
    const point = one.points.findLast(({ x }) => x === target.x);
    return point ? [valueRow(one, point, data)] : [];
  });
  return [...rows, where];
}

// As "Off the chart: 3 values above, up to 147,734."
function describeOffChart({ targets, view, data }) {
  const heights = targets.filter(({ x, y }) => typeof y === "number" && within(view.x, x)).map(({ y }) => y);
  const side = (values, word, reach, furthest) => {
    if (!values.length) return [];
    const value = formatNumber(values.reduce((a, b) => furthest(a, b)), 7);
    return values.length === 1 ? `1 value ${word}, at ${value}` : `${formatNumber(values.length)} values ${word}, ${reach} to ${value}`;
  };
  const levels = data.series.filter(({ style, points }) => style === "dashed" && !within(view.y, points[0].y));
  const parts = [
    side(heights.filter((y) => bounded(y) > view.y[1]), "above", "up", Math.max),
    side(heights.filter((y) => bounded(y) < view.y[0]), "below", "down", Math.min),
    levels.map(({ name, points }) => `${name}, at ${formatNumber(points[0].y, 7)}`),
  ].flat();
  return parts.length ? `Off the chart: ${parts.join("; ")}.` : "";
}

function legendOf({ series, marks, marks_name: marksName }) {
  const named = new Map(series.filter(({ name }) => name).map((one) => [one.name, one]));
  const kinds = new Set(marks.map(({ kind }) => kind));
  return [
    ...[...named].map(([name, one]) => [swatch(one), name]),
    ...(kinds.has("line") && marksName ? [[make("i", "muted upright"), marksName]] : []),
    ...Object.entries(SIGNS).filter(([kind]) => kinds.has(kind))
      .map(([kind, { glyph, colour }]) => [make("span", colour, `${glyph} `), kind]),
  ].map((entry) => make("li", "", ...entry));
}
