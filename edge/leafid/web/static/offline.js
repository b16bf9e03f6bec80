// The service worker. `leafid web` writes VERSION and FILES above this line.
const PREFIX = `leafid ${self.registration.scope} `;
// Of the two 9 MB builds of LiteRT, only the one that this browser runs is kept.
const build = new URL(location).searchParams.get("build");
const wanted = FILES.filter((name) => !name.includes("litert_wasm") || name.includes(build));

self.addEventListener("install", (event) => {
  const requests = ["./", ...wanted].map((name) => new Request(name, { cache: "reload" }));
  event.waitUntil(caches.open(PREFIX + VERSION).then((cache) => cache.addAll(requests)).then(() => self.skipWaiting()));
});

self.addEventListener("activate", (event) => {
  const outdated = (name) => name.startsWith(PREFIX) && name !== PREFIX + VERSION;
  event.waitUntil(caches.keys().then((names) => Promise.all(names.filter(outdated).map((name) => caches.delete(name)))));
});

self.addEventListener("fetch", (event) => {
  const kept = caches.match(event.request, { cacheName: PREFIX + VERSION, ignoreSearch: true });
  event.respondWith(kept.then((response) => response ?? fetch(event.request)));
});
