// The server renders every page. This keeps the one on screen current, and sends the owner's decisions.
const API = "/api/v1";
const address = new URL(location);
if (address.searchParams.has("token")) {
  if (document.body.dataset.seq) localStorage.setItem("token", address.searchParams.get("token"));
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

const authorised = () => ({ Authorization: `Bearer ${localStorage.getItem("token")}` });

// Bringing the page up to date, without moving the focus or losing what is typed

const keyOf = (node) => node.id || node.nodeName;

// What the owner may be about to decide on is never swapped or taken away beneath them.
const isHeld = (node) =>
  node.dataset?.seen && !node.isReleased && (node.querySelector("[value=approve]") || node.querySelector("textarea")?.value);

function markMoved(node) {
  node.querySelector(".moved").hidden = false;
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.dataset.seen !== fresh.dataset.seen && isHeld(old)) return markMoved(old);
  if (old.matches("textarea")) old.dataset.about = fresh.dataset.about;
  if (old.matches("textarea, .refusal") || old.isEqualNode(fresh)) return;
  const isTheReaders = (name) => ["open", "aria-busy", "aria-disabled"].includes(name);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !isTheReaders(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isTheReaders(name)) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const spare = new Map();
  for (const node of old.childNodes) spare.get(keyOf(node))?.push(node) ?? spare.set(keyOf(node), [node]);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  const gone = new Set([...spare.values()].flat());
  for (const node of gone) isHeld(node) ? markMoved(node) : node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    while (gone.has(next)) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) morph(kept, node);
  }
}

// A button that has just appeared or moved on the screen ignores a click, which was meant for what stood there before.
// An answer needs no such care, since it sends only what was typed in its own box.
const decisions = () => [...document.querySelectorAll(".decide button:not([value=answer])")];

function placeOf(button) {
  const { top, left } = button.getBoundingClientRect();
  return `${Math.round(top)} ${Math.round(left)}`;
}

function disarm(button) {
  button.ariaDisabled = true;
  clearTimeout(button.timer);
  button.timer = setTimeout(() => (button.ariaDisabled = null), 1000);
}

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const day = at.toDateString() === new Date().toDateString() ? { second: "2-digit" } : { month: "short", day: "numeric" };
    time.title = at.toLocaleString();
    if (time.matches(".clock")) time.textContent = at.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  }
}

// On a phone the graph would push the tasks off the screen.
function foldGraph(root) {
  if (matchMedia("(max-width: 36rem)").matches) root.getElementById("graph")?.removeAttribute("open");
}

let refreshing = null;
let isOutdated = false;
let refreshedAt = Date.now();

// One at a time, and resting between them for longer than each took, so a busy run cannot swamp the server.
function refresh() {
  isOutdated = true;
  refreshing ??= (async () => {
    while (isOutdated) {
      isOutdated = false;
      const began = performance.now();
      await load().catch(() => say("lost", "Not connected"));
      await new Promise((done) => setTimeout(done, 200 + performance.now() - began));
    }
    refreshing = null;
  })();
}

async function load() {
  const reply = await fetch(location, { headers: authorised() });
  if (reply.status === 401) return say("lost", "Locked: open its new address");
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!page.body.dataset.seq && !reply.ok) return say("lost", "Not current: reload");
  localise(page);
  foldGraph(page);
  const focused = document.activeElement;
  const drafts = [...document.querySelectorAll("textarea")].filter((box) => box.value);
  const places = new Map(decisions().map((button) => [button, placeOf(button)]));
  document.title = page.title;
  Object.assign(document.body.dataset, page.body.dataset);
  for (const id of ["run", "sections", "main"]) morph(document.getElementById(id), page.getElementById(id));
  for (const draft of drafts.filter((box) => !box.isConnected)) {
    const box = document.getElementById(draft.id);
    if (box) box.value = draft.value;
    box?.closest("details")?.setAttribute("open", "");
  }
  if (document.activeElement !== focused) {
    const heir = focused.isConnected ? focused : (document.getElementById(focused.id) ?? document.getElementById("main"));
    heir.focus({ preventScroll: true });
  }
  decisions().filter((button) => places.get(button) !== placeOf(button)).forEach(disarm);
  refreshedAt = Date.now();
  if (stream?.readyState === EventSource.OPEN) say("connected", "Connected");
}

// A draft outlasts a reload. It returns only to its own box, and only while that is about the same question.

const DRAFTS = ".decide textarea, .steer textarea";
const draftKey = (box) => `draft ${box.id} ${box.dataset.about}`;

function restoreDrafts() {
  for (const box of document.querySelectorAll(DRAFTS)) {
    box.value ||= sessionStorage.getItem(draftKey(box)) ?? "";
    if (box.value) box.closest("details")?.setAttribute("open", "");
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(DRAFTS)) sessionStorage.setItem(draftKey(target), target.value);
});

// Following the ledger

let stream = null;

function say(state, text) {
  const link = document.getElementById("link");
  if (link.textContent !== text) Object.assign(link, { className: `is-${state}`, textContent: text });
}

// A browser allows six connections to a host, so a tab that is out of sight gives up its own.
function follow() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(`${document.body.dataset.events}&after=${document.body.dataset.seq}`);
  stream.onopen = () => say("connected", "Connected");
  stream.onmessage = refresh;
  stream.onerror = refresh;
}

// A run that is killed records no event, so the page has to ask.
async function checkRun() {
  const reply = await fetch(`${API}/run`, { headers: authorised() });
  if (reply.ok && (await reply.json()).active !== document.getElementById("run").matches(".is-active")) refresh();
}

if (document.body.dataset.seq) {
  localise(document);
  restoreDrafts();
  foldGraph(document);
  follow();
  document.addEventListener("visibilitychange", follow);
  setInterval(() => {
    const isRunning = document.querySelector("[data-running]");
    if (stream?.readyState === EventSource.CLOSED) follow();
    if (Date.now() - refreshedAt > (isRunning && !document.hidden ? 1000 : 30_000)) refresh();
    else if (!document.hidden) checkRun().catch(() => say("lost", "Not connected"));
  }, 2000);
}

// Deciding

async function release(node) {
  node.isReleased = true;
  await load().catch(() => say("lost", "Not connected"));
  node.isReleased = false;
}

function post(address, body) {
  const headers = { "Content-Type": "application/json", ...authorised() };
  return fetch(API + address, { method: "POST", headers, body: JSON.stringify(body) })
    .then((answer) => answer.json())
    .catch(() => ({ error: { message: "the dashboard did not answer, so this may not have been recorded." } }));
}

const sentenceOf = ({ code, message, hint }) =>
  message[0].toUpperCase() + message.slice(1) + (code === "web.token" ? ` To get it, ${hint}.` : "");

function announce(done, reply) {
  const toast = document.getElementById("toast");
  toast.textContent = reply.error ? sentenceOf(reply.error) : `${done}.` + (reply.task ? ` ${reply.task} is now ${reply.state}.` : "");
  if (reply.decision) {
    const button = Object.assign(document.createElement("button"), { textContent: "Take back" });
    button.onclick = async () => {
      if (button.ariaDisabled) return;
      button.ariaDisabled = true;
      announce("Taken back", await post(`/tasks/${reply.task}/take-back`, { decision: reply.decision }));
    };
    toast.append(" ", button);
    disarm(button);
  }
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => (toast.textContent = ""), reply.decision ? 20_000 : 6000);
}

async function decide(form, button) {
  const offer = form.closest("[data-seen]");
  const refusal = form.querySelector(".refusal");
  refusal.textContent = "";
  form.ariaBusy = true;
  const body = { text: form.elements.text?.value, seen: JSON.parse(offer.dataset.seen) ?? undefined };
  const reply = await post(`${form.dataset.address}/${button.value}`, body);
  if (reply.error) {
    if (reply.error.code === "task.stale") markMoved(offer);
    refusal.textContent = sentenceOf(reply.error);
  } else {
    if (form.elements.text) sessionStorage.removeItem(draftKey(form.elements.text));
    form.reset();
    announce(button.dataset.done, reply);
    await release(offer);
  }
  form.ariaBusy = null;
}

// Adding a task

const encode = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });

async function addTask(form) {
  const { title, brief, criteria, files } = form.elements;
  const body = { title: title.value, brief: brief.value, criteria: criteria.value.split("\n").filter((line) => line.trim()) };
  form.ariaBusy = true;
  const reply = await Promise.all([...files.files].map(encode)).then(
    (attach) => post("/tasks", { ...body, attach }),
    (error) => ({ error }),
  );
  form.querySelector(".refusal").textContent = reply.error ? sentenceOf(reply.error) : "";
  if (!reply.error) {
    form.reset();
    announce(reply.added.length ? `Added ${reply.added[0]}` : "That task is on the board already", {});
  }
  form.ariaBusy = null;
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".add")) return;
  event.preventDefault();
  if (!event.target.ariaBusy) addTask(event.target);
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".decide, .steer")) return;
  event.preventDefault();
  if (!event.target.ariaBusy && !event.submitter.ariaDisabled) decide(event.target, event.submitter);
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-renew]")) return;
  const offer = target.closest("[data-seen]");
  for (const refusal of offer.querySelectorAll(".refusal")) refusal.textContent = "";
  release(offer);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.target.form?.querySelector("[value=answer], [value=steer]")?.click();
  } else if (event.key === "/" && search && !event.target.matches("input, textarea")) {
    event.preventDefault();
    search.focus();
  }
});
