// Keeps the page current, and sends a person's actions. All HTML here comes from our own templates.

const IS_RUN = Boolean(document.querySelector("[data-part=now]"));
const byId = (id) => document.getElementById(id);
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

// The token is kept for this port alone, and leaves the address so that it is not seen or shared.
const address = new URL(location);
if (address.searchParams.has("token")) {
  localStorage.setItem("token", address.searchParams.get("token"));
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer. That changes nothing in the runs.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Changing the page in place, so that what is open, focused, typed or scrolled stays so

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // A fold is opened once, as when it gets the newest note. After that it is the person's.
  if (fresh.cameOpen && !old.cameOpen) old.open = old.cameOpen = true;
}

function counterpart(fresh, next) {
  if (!fresh.id) return next && !next.id && next.nodeName === fresh.nodeName ? next : null;
  while (next && next.id !== fresh.id) next = next.nextSibling;
  return next;
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element)) return void (old.nodeValue = fresh.nodeValue);
  patchAttributes(old, fresh);
  if (old.matches("[data-stretch], #found")) return; // run.js fills these
  if (old.matches(".chart")) return patch(old.firstElementChild, fresh.firstElementChild);
  let next = old.firstChild;
  const removeUpTo = (kept) => {
    while (next !== kept) old.removeChild([next, (next = next.nextSibling)][0]);
  };
  for (const child of [...fresh.childNodes]) {
    const same = counterpart(child, next);
    if (same) {
      removeUpTo(same);
      patch(same, child);
      next = same.nextSibling;
    } else old.insertBefore(child, next);
  }
  removeUpTo(null);
}

function prepare(page) {
  for (const fold of page.querySelectorAll("details[open]")) fold.cameOpen = true;
  for (const note of page.querySelectorAll("noscript")) note.remove();
  return page;
}

function show(page) {
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-part]")) {
    const old = document.querySelector(`[data-part="${fresh.dataset.part}"]`);
    if (!old) return location.reload();
    patch(old, fresh);
    globalThis.drawCharts?.(old);
  }
  document.dispatchEvent(new Event("updated"));
}

// Following

function showConnection(problem) {
  const words = problem ?? "live";
  if (byId("connection").textContent !== words) byId("connection").textContent = words;
  document.body.classList.toggle("offline", Boolean(problem));
}

async function follow() {
  let took = 0;
  while (true) {
    // A list of many runs is dear to make, so the longer that takes, the less often it is asked for.
    const pause = IS_RUN ? 350 : Math.min(800 + 20 * took, 4000);
    await new Promise((wake) => setTimeout(wake, document.body.matches(".offline") ? 2000 : pause));
    if (document.hidden) continue;
    const began = performance.now();
    const url = new URL(location);
    url.searchParams.set("have", [...document.querySelectorAll("[data-part]")].map((part) => part.dataset.version).join(" "));
    // A tunnel that has died gives no error, and the page must not go on saying that it is live.
    const waiting = setTimeout(showConnection, 5000, "Waiting for the server…");
    try {
      const response = await request(url, { signal: AbortSignal.timeout(60_000) });
      if (response.status !== 204) show(prepare(parsed(await response.text())));
      showConnection(null);
    } catch (error) {
      showConnection(error.message);
    }
    clearTimeout(waiting);
    took = performance.now() - began;
  }
}

// Acting. A button with data-ask opens that dialog, and one with data-post sends its form.

let hiding;

function toast(message, isProblem = false) {
  clearTimeout(hiding);
  Object.assign(byId("toast"), { textContent: message, className: isProblem ? "problem" : "" });
  hiding = setTimeout(() => byId("toast").replaceChildren(), isProblem ? 15_000 : 5000);
}

async function ask(url) {
  byId("dialog").replaceChildren(...parsed(await (await request(url)).text()).body.childNodes);
  byId("dialog").showModal();
}

function fieldsOf(form) {
  const fields = {};
  for (const field of form.querySelectorAll("[name]")) {
    if (field.type === "checkbox" && field.hasAttribute("value")) {
      fields[field.name] = [...(fields[field.name] ?? []), ...(field.checked ? [field.value] : [])];
    } else if (field.type === "checkbox") fields[field.name] = field.checked;
    else if (field.type !== "radio" || field.checked) fields[field.name] = field.value;
  }
  return fields;
}

async function post(url, form) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}`, "Content-Type": "application/json" };
  const response = await request(url, { method: "POST", headers, body: JSON.stringify(fieldsOf(form)) });
  const answer = await response.json();
  form.reset();
  form.closest("dialog")?.close();
  toast(answer.message);
  if (answer.go_to) location.assign(answer.go_to);
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter: button } = event;
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await (button.dataset.ask ? ask(button.dataset.ask) : post(button.dataset.post, form));
  } catch (error) {
    const place = form.closest("dialog[open]")?.querySelector(".problem");
    if (place) place.textContent = error.message; // beside what was typed, which is kept
    else toast(error.message, true);
    place?.scrollIntoView({ block: "nearest" });
  }
  button.ariaBusy = null;
});

document.addEventListener("click", ({ target }) => target.matches("[data-close]") && byId("dialog").close());
document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.querySelector("button.primary")?.click();
});

// A long run lists only some of its attempts, but a chart links to every one.
addEventListener("hashchange", () => {
  const isMissing = /^#attempt-\d+$/.test(location.hash) && !byId(location.hash.slice(1));
  if (isMissing && !location.search) location.replace(`?attempts=all${location.hash}`);
});

prepare(document);
if (document.querySelector("[data-part]")) follow();
else byId("connection").remove();
