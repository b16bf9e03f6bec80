// The worker that runs a model's teacher. It is no module, since LiteRT loads its own script with importScripts.
let network;

async function open(bytes) {
  const [{ loadLiteRt }, { openNetwork }] = await Promise.all([import("./litert/core.js"), import("./identifier.js")]);
  // Emscripten would look for its .wasm beside this file.
  self.Module = { locateFile: (name) => `litert/${name}` };
  await loadLiteRt("litert/");
  return openNetwork(bytes);
}

onmessage = async ({ data: { bytes, rgb, scores } }) => {
  try {
    network ??= await open(bytes);
    postMessage({ output: await network.run(rgb, scores) });
  } catch (error) {
    postMessage({ error: String(error.message ?? error) });
  }
};
