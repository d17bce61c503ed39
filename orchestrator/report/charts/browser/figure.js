// A chart in the page, with its buttons and what the person has chosen, and `drawCharts`.

const KEYS = "The left and right arrows read its values, plus and minus zoom, and Escape resets the zoom.";

function button(text, title, action) {
  const made = Object.assign(make("button", "", text), { type: "button", title });
  if (text.length === 1) made.ariaLabel = title;
  made.addEventListener("click", action);
  return made;
}

class Figure {
  zoom = {};
  selected = null;

  constructor() {
    this.title = make("b", "");
    this.menu = Object.assign(make("select", ""), { ariaLabel: "What to chart" });
    this.subtitle = make("span", "");
    this.reset = button("Reset", "Go back to the first view", () => this.press(this.reset, {}));
    this.showAll = button("Show all", "Show every value", () => this.press(this.showAll, { showsAll: true }));
    this.canvas = Object.assign(make("canvas", ""), { tabIndex: 0, role: "application" });
    this.box = Object.assign(make("div", "box"), { hidden: true });
    this.ring = Object.assign(make("div", "ring"), { hidden: true });
    this.tip = Object.assign(make("div", "tip"), { role: "status" });
    this.frame = make("div", "plot", this.canvas, this.box, this.ring, this.tip);
    this.offChart = make("span", "");
    this.legend = make("ul", "legend");
    const zoomOut = button("\u2212", "Zoom out", () => this.zoomOut());
    const zoomIn = button("+", "Zoom in. You can also drag across the chart, or pinch it", () => this.zoomBy(2));
    this.element = make("figure", "",
      make("figcaption", "",
        make("div", "", this.title, " ", this.menu, " ", this.subtitle),
        make("div", "zoom", this.reset, zoomOut, zoomIn)),
      this.frame,
      make("div", "key", this.legend, make("p", "off-chart", this.offChart, " ", this.showAll)));
    this.plot = new Plot(this.canvas);

    listenToPointers(this);
    listenToKeys(this);
    this.menu.addEventListener("change", () => this.choose(this.menu.value));
    this.element.addEventListener("focusin", ({ target }) => (this.focused = target));
    // Not at once, since a live page may only be moving the figure.
    this.element.addEventListener("focusout", () => setTimeout(() => {
      if (this.element.contains(document.activeElement)) return;
      this.focused = null;
      this.select(null);
    }));
    new ResizeObserver(() => this.plot.fits(this.frame) || this.paint()).observe(this.frame);
  }

  show(holder, json) {
    if (this.element.parentNode !== holder) {
      holder.append(this.element);
      this.focused?.focus({ preventScroll: true });
    }
    if (json === this.json) return;
    this.json = json;
    this.chart = JSON.parse(json);
    const names = this.chart.choices.map(({ name }) => name);
    if (names.join("\n") !== [...this.menu.options].map(({ value }) => value).join("\n")) {
      this.menu.replaceChildren(...names.map((name) => new Option(name, name)));
    }
    this.menu.hidden = !names.length;
    this.choose(this.data?.choice?.name);
  }

  choose(name) {
    if (name !== this.data?.choice?.name) this.zoom = { x: this.zoom.x };
    const before = this.selected;
    this.data = unpack(this.chart, name);
    this.targets = targetsOf(this.data);
    this.selected = before && this.targets.find(({ x, anchor, series }) =>
      x === before.x && anchor === before.anchor && series?.name === before.series?.name);
    this.menu.value = this.data.choice?.name ?? "";
    this.title.textContent = this.data.title;
    this.canvas.ariaLabel = `A chart: ${this.data.title}. ${KEYS}`;
    this.legend.replaceChildren(...legendOf(this.data));
    this.draw();
  }

  draw() {
    this.view = viewOf(this.data, this.zoom);
    this.subtitle.textContent = `${this.data.y.label}${this.view.isLog ? " (log scale)" : ""}`;
    this.offChart.textContent = describeOffChart(this);
    this.offChart.parentNode.hidden = !this.offChart.textContent;
    this.reset.hidden = !Object.values(this.zoom).some(Boolean);
    if (this.plot.fits(this.frame)) this.paint(); // or else the observer does, once the page is laid out
  }

  paint() {
    if (!this.frame.clientWidth) return;
    this.plot.draw(this.data, this.view, this.frame.clientWidth, this.frame.clientHeight);
    this.select(this.selected && within(this.view.x, this.selected.x) ? this.selected : null, true);
  }

  setZoom(zoom) {
    this.zoom = zoom;
    this.draw();
  }

  // For a button that hides itself, and would take the keyboard's place in the page with it.
  press(pressed, zoom) {
    if (document.activeElement === pressed) this.canvas.focus({ preventScroll: true });
    this.setZoom(zoom);
  }

  // The x at `centre` stays where it is, and the view then moves right by `pixels`.
  zoomBy(factor, centre = this.selected?.x ?? (this.view.x[0] + this.view.x[1]) / 2, pixels = 0) {
    const [low, high] = this.view.x;
    const width = (high - low) / factor;
    const start = centre - (centre - low) / factor + (pixels / this.plot.area.width) * width;
    this.setZoom({ ...this.zoom, x: placed(this.view.whole, start, width), y: factor === 1 ? this.zoom.y : null });
  }

  // Once all of x is in view, the next step out brings in what is off the chart.
  zoomOut() {
    if (this.zoom.x || this.zoom.y) this.zoomBy(0.5);
    else if (this.offChart.textContent) this.setZoom({ showsAll: true });
  }

  // Selects a target, and moves the view if it is outside.
  reach(target) {
    if (!target) return;
    const width = this.view.x[1] - this.view.x[0];
    if (!within(this.view.x, target.x)) this.setZoom({ ...this.zoom, x: placed(this.view.whole, target.x - width / 2, width) });
    this.select(target);
  }

  select(target, hasMoved = false) {
    if (target === this.selected && !hasMoved) return;
    this.selected = target;
    this.ring.hidden = !target;
    const words = make("div", "", ...(target ? describeTarget(target, this.data) : []));
    if (target?.anchor) words.append(Object.assign(make("a", "", "Open"), { href: `#${target.anchor}`, tabIndex: -1 }));
    if (words.textContent !== this.tip.textContent) this.tip.replaceChildren(...words.childNodes);
    if (!target) return;
    const [x, y] = pixelsOf(target, this);
    Object.assign(this.ring.style, { left: `${x}px`, top: `${y}px` });
    const { offsetWidth: width, offsetHeight: height } = this.tip;
    const left = clamped([0, this.frame.clientWidth - width], x - width / 2);
    Object.assign(this.tip.style, { left: `${left}px`, top: `${y - height - 14 < -30 ? y + 14 : y - height - 14}px` });
  }

  open() {
    if (this.selected?.anchor) location.hash = this.selected.anchor;
  }
}

const figures = new Map(); // by title, and by place among the page's charts with that title

globalThis.drawCharts = (root = document) => {
  const seen = new Map();
  for (const holder of document.querySelectorAll(".chart")) {
    const { title } = holder.dataset;
    seen.set(title, (seen.get(title) ?? 0) + 1);
    if (!root.contains(holder)) continue;
    const key = `${seen.get(title)} ${title}`;
    if (!figures.has(key)) figures.set(key, new Figure());
    figures.get(key).show(holder, holder.querySelector("script").textContent);
  }
};

// A button with data-choice="cycles" sets the menu that has that choice.
document.addEventListener("click", ({ target }) => {
  const name = target.closest?.("[data-choice]")?.dataset.choice;
  const figure = [...figures.values()].find(({ chart }) => chart.choices.some((choice) => choice.name === name));
  figure?.choose(name);
  figure?.element.scrollIntoView({ block: "center" });
  figure?.menu.focus({ preventScroll: true });
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => figures.forEach((figure) => figure.paint()));
drawCharts();
