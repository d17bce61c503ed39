// Turns the mouse, fingers and the keyboard into a figure's zoom and its selected value.

const LEAST_DRAG = 8; // pixels
const CLICK_REACH = 24; // pixels from a dot

function listenToPointers(figure) {
  const { canvas, box } = figure;
  const pressed = new Map(); // by pointer: where it went down, and where it is
  const spotOf = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };

  // A drag that is nearly level selects only a stretch of x, and the heights then fit themselves.
  const boxOf = ({ from, at }) => {
    const { left, right, top, bottom } = figure.plot.area;
    const xs = extent([from[0], at[0]]).map((x) => clamped([left, right], x));
    const ys = extent([from[1], at[1]]).map((y) => clamped([top, bottom], y));
    const isLevel = ys[1] - ys[0] < 3 * LEAST_DRAG;
    return xs[1] - xs[0] < LEAST_DRAG ? null : { xs, ys: isLevel ? [top, bottom] : ys, isLevel };
  };

  const showBox = (selected) => {
    box.hidden = !selected;
    if (!selected) return;
    const { xs, ys } = selected;
    Object.assign(box.style, { left: `${xs[0]}px`, top: `${ys[0]}px`, width: `${xs[1] - xs[0]}px`, height: `${ys[1] - ys[0]}px` });
  };

  const zoomToBox = ({ xs, ys, isLevel }) => {
    const [low, high] = xs.map((x) => figure.plot.valueAt("x", x));
    const y = isLevel ? null : padded(extent(ys.map((pixel) => figure.plot.valueAt("y", pixel))), 0, {});
    figure.setZoom({ ...figure.zoom, x: placed(figure.view.whole, low, high - low), y });
  };

  // The values that were under the two fingers stay under them.
  const pinch = (moved, still, from) => {
    const spread = (x) => Math.max(Math.abs(x - still), 2 * LEAST_DRAG);
    figure.zoomBy(spread(moved) / spread(from), figure.plot.valueAt("x", (from + still) / 2), (from - moved) / 2);
  };

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    pressed.set(event.pointerId, { from: spotOf(event), at: spotOf(event) });
    canvas.setPointerCapture(event.pointerId);
    figure.select(pressed.size === 1 ? nearestTarget(figure, spotOf(event)) : null);
  });

  canvas.addEventListener("pointermove", (event) => {
    const press = pressed.get(event.pointerId);
    const spot = spotOf(event);
    const before = press?.at;
    if (press) press.at = spot;
    if (press && pressed.size === 2) {
      pinch(spot[0], [...pressed.values()].find((other) => other !== press).at[0], before[0]);
    } else if (press && event.shiftKey) {
      press.from = spot;
      press.hasPanned = true;
      figure.zoomBy(1, 0, before[0] - spot[0]);
    } else if (press && event.pointerType === "mouse" && boxOf(press)) {
      figure.select(null);
      showBox(boxOf(press));
    } else {
      showBox(null);
      figure.select(nearestTarget(figure, spot));
    }
  });

  const isAtLink = (spot) => {
    if (!figure.selected?.anchor) return false;
    const [x, y] = pixelsOf(figure.selected, figure);
    return Math.hypot(x - spot[0], y - spot[1]) < CLICK_REACH;
  };

  canvas.addEventListener("pointerup", (event) => {
    const press = pressed.get(event.pointerId);
    pressed.delete(event.pointerId);
    showBox(null);
    if (!press || press.hasPanned || event.pointerType !== "mouse") return;
    if (boxOf(press)) zoomToBox(boxOf(press));
    else if (isAtLink(press.at)) figure.open();
  });

  canvas.addEventListener("pointercancel", (event) => {
    pressed.delete(event.pointerId);
    showBox(null);
    figure.select(null);
  });
  canvas.addEventListener("pointermove", (event) => canvas.classList.toggle("at-link", isAtLink(spotOf(event))));
  canvas.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && figure.select(null));
  canvas.addEventListener("dblclick", () => figure.setZoom({}));

  // The wheel alone scrolls the page. A pinch on a trackpad arrives as the wheel with Ctrl.
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    figure.zoomBy(Math.exp(-clamped([-40, 40], event.deltaY) / 100), figure.plot.valueAt("x", spotOf(event)[0]));
  }, { passive: false });
}

function listenToKeys(figure) {
  const step = (by) => {
    const { targets, selected, view } = figure;
    const inView = ({ x }) => within(view.x, x);
    const first = by > 0 ? targets.findIndex(inView) : targets.findLastIndex(inView);
    figure.reach(targets[clamped([0, targets.length - 1], selected ? targets.indexOf(selected) + by : first)]);
  };
  const actions = {
    ArrowRight: () => step(1),
    ArrowLeft: () => step(-1),
    PageDown: () => step(Math.ceil(figure.targets.length / 20)),
    PageUp: () => step(-Math.ceil(figure.targets.length / 20)),
    Home: () => figure.reach(figure.targets[0]),
    End: () => figure.reach(figure.targets.at(-1)),
    "+": () => figure.zoomBy(2),
    "=": () => figure.zoomBy(2),
    "-": () => figure.zoomOut(),
    Escape: () => figure.setZoom({}),
    Enter: () => figure.open(),
  };
  figure.canvas.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  });
}
