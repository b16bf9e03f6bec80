// The service worker. It only reads: the page fills a cache for each export, and puts "./" in last (see store.js).
const PREFIX = `leafid ${self.registration.scope} `, PATIENCE_MS = 3000;
let source;

async function wholeCaches() {
  const names = (await caches.keys()).filter((name) => name.startsWith(PREFIX));
  const pages = await Promise.all(names.map((cacheName) => caches.match("./", { cacheName })));
  return names.filter((_, index) => pages[index]);
}

// The cache to answer from. There is none where the address now serves a newer export, or another program's page.
async function chooseSource() {
  const whole = await wholeCaches();
  try {
    const response = await fetch("ladder.json", { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.status === 404) return undefined;
    const { version } = await response.json();
    return whole.find((name) => name === PREFIX + version);
  } catch {
    return whole.at(-1);
  }
}

async function answer(request) {
  if (request.mode === "navigate") source = chooseSource();
  const cacheName = await (source ??= chooseSource());
  const kept = cacheName && (await caches.match(request, { cacheName, ignoreSearch: true }));
  if (!kept) return fetch(request);
  // Threads need these headers, which few static hosts can send.
  const headers = new Headers(kept.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(kept.body, { headers });
}

self.addEventListener("install", () => self.skipWaiting());
self.addEventListener("activate", (event) => event.waitUntil(self.clients.claim()));
self.addEventListener("fetch", (event) => event.respondWith(answer(event.request)));
