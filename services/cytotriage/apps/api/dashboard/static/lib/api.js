export const CALL_HEADERS = { "X-Cytotriage-Csrf": "1" };
const TIMEOUT_MS = 60_000;

/** Fires "unauthenticated" on a 401. */
export const apiEvents = new EventTarget();
const signedOut = () => new ApiError("unauthenticated", "You are not signed in.");
let isSuspended = false;

/** Names the user in every request, so that the server refuses it if someone else has signed in since. */
export function callAs(userName) {
  CALL_HEADERS["X-Cytotriage-User"] = encodeURIComponent(userName);
}

/** While calls are suspended, each one fails without being sent. */
export function suspendCalls(suspend) {
  isSuspended = suspend;
}

class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const unreachable = () => new ApiError("unavailable", "The server cannot be reached.");

/** Returns the error of a failed reply. A proxy's reply may not be JSON. */
export function errorOf(status, body) {
  if (status === 401) {
    apiEvents.dispatchEvent(new Event("unauthenticated"));
    return signedOut();
  }
  return new ApiError(body?.code ?? "unknown", body?.message || `The server failed (HTTP ${status}).`);
}

/** Waits for a change, and then calls `redraw`. It also redraws if the change was refused as out of date. */
export async function thenRedraw(change, redraw) {
  const reply = await change.catch(async (error) => {
    if (error.code === "aborted") await redraw();
    throw error;
  });
  await redraw();
  return reply;
}

export async function post(path, request = {}) {
  if (isSuspended) throw signedOut();
  const reply = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...CALL_HEADERS },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => Promise.reject(unreachable()));
  if (!reply.ok) throw errorOf(reply.status, await reply.json().catch(() => null));
  return reply;
}

function service(name) {
  const call = async (method, request) => {
    const reply = await post(`/cytotriage.v1.${name}/${method}`, request);
    return reply.json().catch(() => Promise.reject(unreachable()));
  };
  return new Proxy({}, { get: (_, method) => (request) => call(method, request) });
}

export const AccessService = service("AccessService");
export const CaseService = service("CaseService");
export const CellService = service("CellService");
export const ImageService = service("ImageService");
export const LaboratoryService = service("LaboratoryService");
export const MethylationService = service("MethylationService");
export const QualityService = service("QualityService");
export const ReadingSetService = service("ReadingSetService");
export const ScanService = service("ScanService");
export const StainingService = service("StainingService");
