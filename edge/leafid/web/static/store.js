// Downloads files when they are first needed, and keeps them for offline use.
import { byId } from "./view.js";

const PREFIX = `leafid ${new URL("./", location)} `, WORKER = new URL("offline.js", location).href;

async function fetched(url) {
  const response = await fetch(url).catch(() => Promise.reject(new Error("There is no connection, and this has not been downloaded yet.")));
  if (!response.ok) throw new Error(`The site lacks ${url} (error ${response.status}). It may just have been replaced.`);
  return response;
}

async function withProgress(response, size, title) {
  const parts = [], reader = response.body.getReader();
  try {
    for (let part, received = 0; !(part = await reader.read()).done; ) {
      parts.push(part.value);
      received += part.value.length;
      byId("loading").hidden = false;
      byId("loading").querySelector("span").textContent = `${title}: ${(received / 1e6).toFixed(1)} of ${(size / 1e6).toFixed(1)} MB`;
      byId("loading").querySelector("progress").value = received / size;
    }
  } catch {
    throw new Error("The connection broke during the download.");
  } finally {
    byId("loading").hidden = true;
  }
  return new Blob(parts, { type: response.headers.get("Content-Type") });
}

export async function openStore() {
  const listing = await (await fetched("ladder.json")).text(), site = JSON.parse(listing);
  // A page that is not on HTTPS has no caches, and a private window may refuse them.
  const cache = await self.caches?.open(PREFIX + site.version).catch(() => null);
  let complete = Boolean(cache);
  const keep = (url, response) => cache?.put(url, response).catch(() => (complete = false));

  async function download(url, title) {
    const kept = await cache?.match(url);
    if (kept) return kept.blob();
    const blob = await withProgress(await fetched(url), site.sizes[url], title);
    // What is no export's file, such as a network's login page, is not kept.
    if (blob.size !== site.sizes[url]) throw new Error(`${url} is not the file that was exported. The site may just have been replaced.`);
    await keep(url, new Response(blob));
    return blob;
  }

  // Whether the page now works offline. An older export stays until this one is whole.
  async function keepPage(build) {
    if (!cache || !navigator.serviceWorker) return false;
    // Offline, Chromium can leave a second registration pending. Each visit checks for a newer worker anyway.
    if (navigator.serviceWorker.controller?.scriptURL !== WORKER) await navigator.serviceWorker.register(WORKER);
    await keep("ladder.json", new Response(listing));
    for (const url of [...site.page, `${build}.js`]) if (!(await cache.match(url))) await keep(url, await fetched(url));
    if (!complete) return false;
    await cache.put("./", await cache.match("index.html"));
    for (const name of await caches.keys()) if (name.startsWith(PREFIX) && name !== PREFIX + site.version) await caches.delete(name);
    await navigator.serviceWorker.ready;
    return true;
  }

  return { site, download, keepPage };
}

// The rung that the user picked for this site, by its file. A browser may forbid storage.
export const choice = {
  get() {
    try {
      return localStorage.getItem(PREFIX);
    } catch {
      return null;
    }
  },
  set(url) {
    try {
      localStorage.setItem(PREFIX, url);
    } catch {}
  },
};
