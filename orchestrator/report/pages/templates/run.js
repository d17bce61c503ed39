// Fills in the transcripts, a stretch at a time, as they are opened.
// Text only ever enters the page as text nodes.

const STRETCH = 100; // entries in one fold, and results shown at a time
const byId = (id) => document.getElementById(id);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const entryOf = ([seq, label, headline, figures, parts, aside, instance]) =>
  ({ seq, label, headline, figures, parts, aside, instance });
const texts = (entry) => [...entry.parts.map(([, , text]) => text), entry.headline];
const patternFor = (query) => new RegExp(`(${query.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i");

// Where entries come from: a report holds them all, and a live page asks its server.

const pictures = new Map();

function embedded() {
  const rows = JSON.parse(byId("transcript-data").textContent);
  for (const pair of Object.entries(JSON.parse(byId("picture-data").textContent))) pictures.set(...pair);
  return {
    async stretch(name) {
      const [instance, n] = name.split("-").map(Number);
      return { entries: rows[instance].slice(n * STRETCH, (n + 1) * STRETCH).map(entryOf) };
    },
    async search(query, skip) {
      const pattern = patternFor(query);
      const hits = Object.values(rows).flat().map(entryOf)
        .filter((entry) => texts(entry).some((text) => pattern.test(text)));
      return { count: hits.length, entries: hits.slice(skip, skip + STRETCH) };
    },
  };
}

function served() {
  async function ask(route, query) {
    const response = await fetch(`${route}?${new URLSearchParams(query)}`);
    if (!response.ok) throw new Error(await response.text());
    const found = await response.json();
    for (const pair of Object.entries(found.pictures)) pictures.set(...pair);
    return { count: found.count, entries: found.rows.map(entryOf) };
  }
  return {
    stretch: (name, since) => ask("stretch", { name, since }),
    search: (query, skip) => ask("search", { query, skip }),
  };
}

const source = byId("transcript-data") ? embedded() : served();

// Entries

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children.flat()) made.append(child);
  return made;
}

function picture(file, label) {
  if (!pictures.has(file)) return element("pre", "", `Not in this page. See .state/viewed/${file}`);
  return Object.assign(element("img", ""), { src: pictures.get(file), alt: label });
}

function marked(text, pattern) {
  if (!pattern) return text;
  return text.split(pattern).map((piece, n) => (n % 2 ? element("mark", "", piece) : piece));
}

function excerpt(entry, pattern) {
  const text = texts(entry).find((one) => pattern.test(one)) ?? entry.headline;
  const start = Math.max(text.search(pattern) - 16, 0);
  return (start ? "…" : "") + text.slice(start, start + 200);
}

function entryView(entry, pattern) {
  const heading = [
    element("span", "label", pattern ? `#${entry.instance} ${entry.label}` : entry.label),
    entry.aside ? element("span", "badge", entry.aside) : "",
    element("span", "headline", marked(pattern ? excerpt(entry, pattern) : entry.headline, pattern)),
    element("small", "roomy", entry.figures),
  ];
  const view = entry.parts.length
    ? element("details", "entry", element("summary", "", heading))
    : element("div", "entry", element("div", "", heading));
  view.unfold = () => {
    if (view.children.length > 1) return;
    view.append(...entry.parts.map(([kind, label, text]) =>
      element("div", `part ${kind}`, element("small", "", label),
        kind === "image" ? picture(text, label) : element("pre", "", marked(text, pattern)))));
    view.open = true;
  };
  view.addEventListener("toggle", () => view.open && view.unfold());
  view.classList.toggle("troubled", entry.parts.some(([kind]) => kind === "failed"));
  view.classList.toggle("aside", Boolean(entry.aside));
  view.classList.toggle("notable", ["signal", "compaction"].includes(entry.label));
  view.dataset.seq = entry.seq;
  return view;
}

// Stretches. On a live page one can gain entries, and an entry can gain its result.

function put(holder, entry) {
  const view = entryView(entry);
  if (!holder.dataset.most) view.id = `entry-${entry.seq}`;
  const old = holder.querySelector(`[data-seq="${entry.seq}"]`);
  const hadFocus = old?.contains(document.activeElement);
  if (old?.open) view.unfold();
  if (old) old.replaceWith(view);
  else holder.append(view);
  if (hadFocus) view.firstChild.focus({ preventScroll: true });
}

async function catchUp(holder) {
  const { stretch, revision, most } = holder.dataset;
  if (holder.revision === revision) return;
  const { entries } = await source.stretch(stretch, holder.revision ?? 0);
  for (const entry of entries) put(holder, entry);
  holder.revision = revision;
  // The latest entries make room for newer ones, but not while one of them is being read.
  while (holder.children.length > most && !holder.firstChild.open) holder.firstChild.remove();
}

// One request at a time. One that fails is made again at the page's next change.
const fill = (holder) => (holder.filling = Promise.resolve(holder.filling).then(() => catchUp(holder)).catch(() => {}));

function fillOpen(root) {
  for (const holder of root.querySelectorAll("[data-stretch]")) {
    if (!holder.closest("details:not([open])")) fill(holder);
  }
}

// Searching

let searches = 0;

async function search(query) {
  const mine = ++searches;
  if (!query) return byId("found").replaceChildren();
  const list = element("div", "card");
  const more = element("button", "", "Show more");
  async function extend() {
    more.disabled = true;
    const { count, entries } = await source.search(query, list.children.length).finally(() => (more.disabled = false));
    list.append(...entries.map((entry) => entryView(entry, patternFor(query))));
    more.hidden = list.children.length >= count;
    return count;
  }
  more.addEventListener("click", extend);
  const words = await extend().then(
    (count) => (count ? `Found in ${plural(count, "place")}.` : "Not found."),
    () => "The server did not answer.",
  );
  if (mine !== searches) return;
  byId("found").replaceChildren(element("p", "muted", words), ...(list.children.length ? [list, more] : []));
}

// Links to what is folded, or not built yet

function openAround(target) {
  for (let node = target; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") node.open = true;
  }
}

async function reveal(hash) {
  const [id, kind, number] = hash.slice(1).match(/^(entry|transcript|instance|lane)-(\d+)$/) ?? [];
  if (kind === "entry") {
    // Where lanes work at the same time, several stretches span the same events.
    const spanning = [...document.querySelectorAll("#folded [data-stretch]")]
      .filter(({ dataset }) => Number(dataset.first) <= number && number <= Number(dataset.revision));
    await Promise.all(spanning.map(fill));
    document.querySelector(".aimed")?.classList.remove("aimed");
    byId(id)?.classList.add("aimed");
  }
  if (!id || !byId(id)) return;
  if (kind === "entry" || kind === "transcript") search((byId("search").value = ""));
  openAround(byId(id));
  byId(id).scrollIntoView({ block: kind === "transcript" ? "start" : "center" });
}

let typing;
document.addEventListener("input", ({ target }) => {
  if (target.id !== "search") return;
  clearTimeout(typing);
  typing = setTimeout(() => search(target.value.trim()), 150);
});
document.addEventListener("toggle", ({ target }) => target.open && fillOpen(target), true);
document.addEventListener("updated", () => fillOpen(document));
addEventListener("hashchange", () => reveal(location.hash));
fillOpen(document);
reveal(location.hash);
