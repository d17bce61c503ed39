// Builds transcripts from the embedded data, a fold at a time, as they are opened.
// Text only ever enters the page as text nodes.

const STRETCH = 100; // entries in one fold, and results shown at a time
const byId = (id) => document.getElementById(id);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const transcripts = Object.entries(JSON.parse(byId("transcript-data").textContent)).map(
  ([instance, rows]) => ({
    instance,
    entries: rows.map(([seq, label, headline, figures, parts, aside]) => (
      { instance, seq, label, headline, figures, parts, aside }
    )),
  }),
);

const pictures = new Map(Object.entries(JSON.parse(byId("picture-data").textContent)));

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children.flat()) made.append(child);
  return made;
}

function picture(file, label) {
  if (!pictures.has(file)) return element("pre", "", `Not in this page. See .state/images/${file}`);
  return Object.assign(element("img", ""), { src: pictures.get(file), alt: label });
}

function fold(className, summary, contents) {
  const details = element("details", className, element("summary", "", summary));
  details.unfold = () => {
    if (details.children.length === 1) details.append(...contents());
    details.open = true;
  };
  details.addEventListener("toggle", () => details.open && details.unfold());
  return details;
}

function marked(text, pattern) {
  if (!pattern) return text;
  return text.split(pattern).map((piece, n) => (n % 2 ? element("mark", "", piece) : piece));
}

function entryView(entry, pattern) {
  const heading = [
    element("span", "label", pattern ? `#${entry.instance} ${entry.label}` : entry.label),
    entry.aside ? element("span", "badge", entry.aside) : "",
    element("span", "headline", marked(pattern ? excerpt(entry, pattern) : entry.headline, pattern)),
    element("small", "roomy", entry.figures),
  ];
  const parts = () => entry.parts.map(([kind, label, text]) =>
    element("div", `part ${kind}`, element("small", "", label),
      kind === "image" ? picture(text, label) : element("pre", "", marked(text, pattern))));
  const troubled = entry.parts.some(([kind]) => kind === "failed");
  const view = entry.parts.length
    ? fold(troubled ? "entry troubled" : "entry", heading, parts)
    : element("div", "entry", element("div", "", heading));
  view.classList.toggle("aside", Boolean(entry.aside));
  view.classList.toggle("notable", ["signal", "compaction"].includes(entry.label));
  if (!pattern) view.id = `entry-${entry.seq}`;
  return view;
}

const steps = (entries) => entries.filter((entry) => entry.label.startsWith("step "));

function stretches(entries) {
  if (entries.length <= STRETCH) return entries.map((entry) => entryView(entry));
  return Array.from({ length: Math.ceil(entries.length / STRETCH) }, (_, n) => {
    const some = entries.slice(n * STRETCH, (n + 1) * STRETCH);
    const numbered = steps(some);
    const title = numbered.length ? `${numbered[0].label} to ${numbered.at(-1).label}` : "between steps";
    return fold("stretch", title, () => some.map((entry) => entryView(entry)));
  });
}

// Searching

const texts = (entry) => [...entry.parts.map(([, , text]) => text), entry.headline];

function excerpt(entry, pattern) {
  const text = texts(entry).find((one) => pattern.test(one));
  const start = Math.max(text.search(pattern) - 16, 0);
  return (start ? "…" : "") + text.slice(start, start + 200);
}

function search(query) {
  byId("folded").hidden = Boolean(query);
  byId("found").replaceChildren();
  if (!query) return;
  const pattern = new RegExp(`(${query.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i");
  const hits = transcripts.flatMap(({ entries }) =>
    entries.filter((entry) => texts(entry).some((text) => pattern.test(text))));
  const list = element("div", "card");
  const more = element("button", "", "Show more");
  const extend = () => {
    const shown = list.children.length;
    list.append(...hits.slice(shown, shown + STRETCH).map((entry) => entryView(entry, pattern)));
    more.hidden = list.children.length === hits.length;
  };
  more.addEventListener("click", extend);
  extend();
  const count = hits.length ? `Found in ${plural(hits.length, "place")}.` : "Not found.";
  byId("found").append(element("p", "muted", count), ...(hits.length ? [list, more] : []));
}

// Links to what is not built yet

function openAround(target) {
  for (let node = target; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") node.open = true;
  }
}

function reveal(hash) {
  if (/^#(instance|lane)-\d+$/.test(hash)) {
    openAround(byId(hash.slice(1)));
    byId(hash.slice(1))?.scrollIntoView({ block: "center" });
  }
  const [, kind, number] = hash.match(/^#(entry|transcript)-(\d+)$/) ?? [];
  const isAimed = (entry) => entry.seq === Number(number);
  const transcript = transcripts.find(({ instance, entries }) =>
    (kind === "entry" ? entries.some(isAimed) : instance === number));
  if (!transcript) return;
  search((byId("search").value = ""));
  const whole = byId(`transcript-${transcript.instance}`);
  whole.unfold();
  openAround(whole);
  if (kind === "entry") {
    const place = transcript.entries.findIndex(isAimed);
    whole.querySelectorAll(".stretch")[Math.floor(place / STRETCH)]?.unfold();
    document.querySelector(".aimed")?.classList.remove("aimed");
    byId(hash.slice(1)).classList.add("aimed");
  }
  byId(hash.slice(1)).scrollIntoView({ block: kind === "entry" ? "center" : "start" });
}

for (const { instance, entries } of transcripts) {
  const place = byId(`transcript-${instance}`);
  const count = element("small", "", instance === "0" ? "" : plural(steps(entries).length, "step"));
  const view = fold("card", [element("b", "", `${place.dataset.title} `), count], () => stretches(entries));
  view.id = place.id;
  place.replaceWith(view);
}

let typing;
byId("search")?.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => search(target.value.trim()), 150);
});
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
