// Calls the API, and asks for a key when the server wants one.
import { h } from "./dom.js";

const KEY = "fde-api-key";
const forget = document.getElementById("forget-key");
let asking = null;

forget.hidden = !sessionStorage.getItem(KEY);
forget.onclick = () => {
  sessionStorage.removeItem(KEY);
  location.reload();
};

// Requests that are refused together share one dialog.
function askForKey(wasWrong) {
  asking ??= new Promise((resolve, reject) => {
    const dialog = document.getElementById("key-dialog");
    const input = dialog.querySelector("input");
    dialog.querySelector(".problem").hidden = !wasWrong;
    dialog.onclose = () => {
      const key = input.value.trim();
      [asking, input.value] = [null, ""];
      if (!key) return reject(new Error("This server needs an API key. Reload the page to enter one."));
      sessionStorage.setItem(KEY, key);
      forget.hidden = false;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

async function send(path, body) {
  const key = sessionStorage.getItem(KEY);
  const isJson = body !== undefined && !(body instanceof FormData);
  const response = await fetch(path, {
    method: body === undefined ? "GET" : "POST",
    headers: { ...(key && { Authorization: `Bearer ${key}` }), ...(isJson && { "Content-Type": "application/json" }) },
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => {
    throw new Error("The server does not answer. Check that it is running, and try again.");
  });
  if (response.status === 401) {
    if (key === sessionStorage.getItem(KEY)) await askForKey(key !== null);
    return send(path, body);
  }
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({}));
    throw new Error(refusal.detail ?? `The server answered ${response.status}.`);
  }
  return response;
}

export const api = async (path, body) => (await send(`v1/${path}`, body)).json();
export const exampleFile = async (name) => new File([await (await send(`examples/${name}`)).blob()], name);
export const exampleJson = async (name) => (await send(`examples/${name}`)).json();

// `watch` sees each state on the way, and ends the wait by returning false.
export async function settled(route, resource, watch = () => true) {
  while (watch(resource) !== false && !resource.finished_at) resource = await api(`${route}/${resource.id}?wait=0.5`);
  return resource;
}

export async function upload(route, spec, file) {
  const parts = new FormData();
  parts.set("spec", JSON.stringify(spec));
  parts.set("file", file);
  return settled(route, await api(route, parts));
}

export function succeeded(resource) {
  if (resource.error) throw new Error(resource.error.detail);
  return resource;
}

export async function recentJobs(query = "") {
  const page = await api(`jobs?limit=20${query}`);
  const items = await Promise.all(page.items.map(async (job) => ({ ...job, ...(await about(job)) })));
  return { ...page, items };
}

export async function about(job) {
  const [recipe, result] = await Promise.all([
    api(`jobs/${job.id}/recipe`),
    job.status === "succeeded" ? api(`jobs/${job.id}/result`) : null,
  ]);
  return { recipe, result, name: recipe.label + (result?.hybrid ? " (hybrid)" : "") };
}

// A plain link could not carry the key.
export async function download(path, name) {
  const href = URL.createObjectURL(await (await send(`v1/${path}`)).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
