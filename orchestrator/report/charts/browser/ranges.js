// Which part of a chart's data is in view. A range is [low, high], in the units of the data.

const LARGEST = 1e300; // beyond it, the distance between two values overflows

const bounded = (value) => Math.max(-LARGEST, Math.min(value, LARGEST));
const within = ([low, high], value) => low <= value && value <= high;
const clamped = ([low, high], value) => Math.max(low, Math.min(value, high));
const isDots = (series) => series.style === "points" || series.points.length === 1;

// A chart's JSON with names for the fields of its points, and with the menu's choice applied.
function unpack(chart, choiceName) {
  const choice = chart.choices.find(({ name }) => name === choiceName) ?? chart.choices[0];
  const series = chart.series.map((one) => ({
    ...one,
    points: one.points
      .map(([x, y, label, anchor], n) => ({ x, y: choice ? choice.heights[n] : y, label, anchor }))
      .filter(({ x, y }) => x !== null && (y !== null || (one.style === "points" && !choice))),
    band: one.band.filter((edges) => !edges.includes(null)).map(([x, low, high]) => ({ x, low, high })),
  }));
  const marks = chart.marks.map(([x, label, title, kind, anchor]) => ({ x, label, title, kind, anchor }));
  return { ...chart, y: choice?.y ?? chart.y, choice, series, marks: marks.sort((a, b) => a.x - b.x) };
}

function extent(values) {
  if (!values.length) return [0, 1];
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))].map(bounded);
}

// With a margin at both ends, but never below zero if no value is.
function padded([low, high], margin, axis) {
  const isFlat = high - low <= Math.max(Math.abs(high) * 1e-12, 1 / LARGEST);
  const least = axis.whole || Math.abs(high) < 1e-100 ? 1 : 0;
  const room = isFlat ? Math.max(Math.abs(high) / 10, least) : (high - low) * margin;
  return [low >= 0 ? Math.max(low - room, 0) : low - room, high + room];
}

function wholeWidth({ x: axis, series, marks }) {
  if (axis.ticks) return [-0.5, Object.keys(axis.ticks).length - 0.5];
  const xs = [...series.flatMap((one) => [...one.points, ...one.band]), ...marks].map(({ x }) => x);
  return padded(extent(axis.zero ? [...xs, 0] : xs), 0, axis);
}

// Of a line's points, those in the range and the one on each side, through which it enters and leaves.
function crossing(points, [low, high]) {
  return points.filter((_, n) => (points[n + 1] ?? points[n]).x >= low && (points[n - 1] ?? points[n]).x <= high);
}

function heightsIn(series, x) {
  const inView = (points) => (isDots(series)
    ? points.filter((point) => within(x, point.x))
    : crossing(points, x).filter((point) => series.style !== "step" || point.x <= x[1]));
  const edges = inView(series.band).flatMap(({ low, high }) => [low, high]);
  return [...inView(series.points).map(({ y }) => y).filter((y) => y !== null), ...edges];
}

// `zoom` is what the person chose: any of a range for x, a range for y, and showsAll.
function viewOf(data, zoom) {
  const whole = wholeWidth(data);
  const x = zoom.x ?? whole;
  const fitted = data.series.filter((one) => !(zoom.x && one.style === "dashed"));
  let heights = fitted.flatMap((one) => heightsIn(one, x));
  if (data.y.first_view && !zoom.showsAll) {
    const near = heights.filter((y) => within(data.y.first_view, y));
    if (near.length) heights = near;
  }
  if (data.y.zero && !zoom.x) heights.push(0);
  const [low, high] = zoom.y ?? extent(heights);
  const isLog = data.y.log && low > 1 / LARGEST && high / low >= 10;
  const room = isLog ? 10 ** Math.min((Math.log10(high) - Math.log10(low)) * 0.06, 5) : 1;
  const y = zoom.y ?? (isLog ? [low / room, high * room] : padded([low, high], 0.08, data.y));
  return { whole, x, y, isLog };
}

// The range of that width and start, moved to lie inside the whole. Null if it is the whole.
function placed(whole, start, width) {
  const size = Math.max(width, (whole[1] - whole[0]) * 1e-5);
  if (size >= (whole[1] - whole[0]) * 0.999) return null;
  const low = clamped([whole[0], whole[1] - size], start);
  return [low, low + size];
}
