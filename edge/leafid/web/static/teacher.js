// The worker that runs a model's teacher. It is no module, since LiteRT loads its own script with importScripts.
let network;

async function open(bytes, threads) {
  const [{ loadLiteRt }, { openNetwork }] = await Promise.all([import("./litert/core.js"), import("./identifier.js")]);
  // Emscripten would look for its .wasm beside this file, and start its threads from it.
  self.Module = { locateFile: (name) => `litert/${name}`, mainScriptUrlOrBlob: "litert/litert_wasm_threaded_internal.js" };
  await loadLiteRt("litert/", { threads: threads > 1 });
  return openNetwork(bytes, threads);
}

onmessage = async ({ data: { bytes, threads, rgb, scores } }) => {
  try {
    network ??= await open(bytes, threads);
    postMessage({ output: await network.run(rgb, scores) });
  } catch (error) {
    postMessage({ error: String(error.message ?? error) });
  }
};
