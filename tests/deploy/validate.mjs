// Checks a JSON list of custom resources on standard input, and prints what is wrong. It is run beside node_modules.
import { readFileSync } from "node:fs";

const PACKAGES = { "gateway.networking.k8s.io": "gateway-api", "keda.sh": "keda", "networking.gke.io": "gke" };

// The validators ignore a field that their schema lacks. So one that they never read is unknown.
function watched(value, path, unread) {
  if (typeof value !== "object" || value === null) return value;
  const copy = Array.isArray(value) ? [] : {};
  for (const [key, inner] of Object.entries(value)) {
    unread.add(`${path}/${key}`);
    copy[key] = watched(inner, `${path}/${key}`, unread);
  }
  return new Proxy(copy, { get: (target, key) => (unread.delete(`${path}/${String(key)}`), target[key]) });
}

for (const { apiVersion, kind, metadata, spec } of JSON.parse(readFileSync(0, "utf8"))) {
  const module = await import(`@kubernetes-models/${PACKAGES[apiVersion.split("/")[0]]}/${apiVersion}/${kind}`);
  const [model, unread] = [new module[kind]({ metadata }), new Set()];
  model.spec = watched(spec, `${kind} ${metadata.name}: spec`, unread);
  try {
    model.validate();
  } catch (error) {
    console.log(`${kind} ${metadata.name}: ${error.message}`);
  }
  for (const path of unread) console.log(`${path} is unknown`);
}
