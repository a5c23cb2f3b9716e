"use strict";
// Uses `element` from the report's chat.js, which is served with it.

async function answer(request) {
  const reply = await request;
  // A proxy's own error page is not JSON.
  const body = await reply.json().catch(() => Promise.reject(new Error(`No proper answer came (HTTP ${reply.status}). Try again.`)));
  if (!reply.ok) throw Object.assign(new Error([body.error, body.fix].filter(Boolean).join(". ")), { status: reply.status });
  return body ?? {};
}

function call(method, path, data, { headers: more, signal } = {}) {
  const headers = { "content-type": "application/json", "x-csrf-token": document.querySelector("[name=csrf]").content, ...more };
  const request = fetch(`/api/${path}`, { method, headers, signal, body: JSON.stringify(data) });
  return answer(request.catch(() => Promise.reject(new Error("The workspace did not answer. It is safe to try again."))));
}

function tell(form, kind, ...content) {
  const output = form.querySelector("output") ?? form.appendChild(element("output", ""));
  output.className = kind;
  output.replaceChildren(...content);
}

// A token is shown once, so a page that issues tokens is not loaded again. Its `data-live` parts are.
async function refresh() {
  const reply = await fetch(location.href);
  if (reply.redirected || !reply.ok) return location.reload();
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(part.id);
    if (!replacement) return location.reload();
    part.replaceWith(replacement);
  }
}

function showToken({ member, token }) {
  const advice = ". Copy it now, since it is not shown again: ";
  const shown = element("output", "", "A token for ", element("b", "", member), advice, element("code", "", token));
  document.querySelector("#issued").appendChild(shown).scrollIntoView({ block: "center" });
}

// The same values keep their key until they have been taken, so the server acts once however often they are sent.
const attempts = new WeakMap();

function keyFor(form, data) {
  const values = JSON.stringify(data);
  if (attempts.get(form)?.values !== values) attempts.set(form, { values, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  return attempts.get(form).key;
}

async function send(form, data) {
  const body = await call(...form.dataset.call.split(" "), data, { headers: { "idempotency-key": keyFor(form, data) } });
  if (body.question) return confirm(`${body.question} Go on all the same?`) && send(form, { ...data, ask: false });
  if (form.dataset.next) return location.assign(form.dataset.next + location.hash);
  const isLive = form.closest("main")?.querySelector("[data-live]");
  if (!isLive) return body.message ? tell(form, "", body.message) : location.reload();
  attempts.delete(form);
  form.reset();
  tell(form, "", ...(body.message ? [body.message] : []));
  if (body.token) showToken(body);
  await refresh().catch(() => tell(form, "", "Done. Load the page again to see it in the lists."));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.call) return;
  event.preventDefault();
  if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  await send(form, Object.fromEntries(new FormData(form, event.submitter))).catch((error) => tell(form, "refused", error.message));
  form.ariaBusy = "false";
});

// The pages' policy lets no form navigate, so that a token can never land in an address.
document.querySelector("[role=search]")?.addEventListener("submit", (event) => {
  event.preventDefault();
  location.assign(`?${new URLSearchParams(new FormData(event.target))}#runs`);
});

// While a job is under way. Once it has ended the fresh page lacks this part, and so is loaded whole.
async function follow() {
  const reached = document.hidden || (await refresh().then(() => true, () => false));
  document.querySelector("#following").classList.toggle("unreached", !reached);
  setTimeout(follow, 2000);
}

if (document.querySelector("#following")) setTimeout(follow, 2000);
