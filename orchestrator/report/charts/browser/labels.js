// Numbers as text, and the ticks of an axis.

const CLOCK_STEPS = [1, 60, 3600].flatMap((size) => [1, 2, 5, 10, 15, 30].map((n) => n * size));

function formatDuration(seconds) {
  const millis = Math.round(seconds * 1000);
  const parts = [[Math.floor(millis / 3.6e6), "h"], [Math.floor(millis / 6e4) % 60, "m"], [(millis % 6e4) / 1000, "s"]];
  return parts.filter(([amount]) => amount).flat().join("") || "0";
}

function formatNumber(value, digits = 10) {
  const isPlain = value === 0 || (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e15);
  if (!isPlain) return Number(value.toPrecision(digits)).toExponential();
  return (value + 0).toLocaleString("en", { maximumSignificantDigits: digits });
}

function formatValue(axis, value) {
  if (axis.ticks) return axis.ticks[Math.round(value)] ?? "";
  if (axis.unit === "seconds") return formatDuration(value < 10 ? value : Math.round(value));
  if (axis.unit === "money") return `$${value < 0.1 ? formatNumber(value, 2) : value.toFixed(2)}`;
  return formatNumber(value);
}

// `step` is the distance to the next tick, which says how many digits matter.
function formatTick(axis, value, step) {
  if (axis.ticks) return axis.ticks[value];
  if (value === 0) return "0";
  if (axis.unit === "seconds") return formatDuration(value);
  if (axis.unit === "money") {
    const decimals = step >= 1 ? 0 : Math.min(Math.max(-Math.floor(Math.log10(step) + 1e-9), 2), 20);
    return `$${value.toFixed(decimals)}`;
  }
  const [size, suffix] = [[1e9, "B"], [1e6, "M"], [1e3, "k"]]
    .find(([size]) => Math.abs(value) >= size && Math.abs(value) < 1e12 && step >= size / 2) ?? [1, ""];
  return formatNumber(value / size, 14) + suffix;
}

// The ticks that the library would not choose well by itself, or null.
function ownTicks(axis, [low, high], isLog, most) {
  let values = null;
  if (axis.ticks) {
    values = Object.keys(axis.ticks).map(Number);
  } else if (isLog) {
    const first = Math.floor(Math.log10(low));
    const powers = Math.log10(high) - Math.log10(low);
    const leads = powers < 2 ? [1, 2, 5] : powers < 3 ? [1, 3] : [1];
    const stride = Math.ceil(powers / 6);
    values = Array.from({ length: 8 }, (_, n) => leads.map((lead) => Number(`${lead}e${first + n * stride}`))).flat();
  } else if (axis.unit === "seconds" && high - low > most) {
    const least = (high - low) / most;
    const step = CLOCK_STEPS.find((size) => size >= least) ?? Math.ceil(least / 86400) * 86400;
    values = Array.from({ length: most + 1 }, (_, n) => (Math.ceil(low / step) + n) * step);
  }
  return values?.filter((value) => low <= value && value <= high);
}
