// Calls to the worker, and what to tell the reader when one fails.

const PATIENCE_MS = 10000;

const TROUBLES = {
  401: {
    state: "Needs a token",
    text: "The worker wants a token. Reload this page, and give HYBRIDCF_HTTP_TOKEN as the password.",
  },
  503: { state: "Starting", tone: "plain", text: "The worker is starting. It answers once it has loaded its state." },
};
const NO_ANSWER = { state: "No answer", text: "The worker is not answering." };

// Gives {found} with the worker's JSON, or {trouble} with a state, a tone and a text.
export async function call(path, request) {
  // A browser refuses to fetch an address that holds a password, as this page's own may.
  const address = new URL(path, location.origin + location.pathname);
  try {
    const response = await fetch(address, {
      method: request ? "POST" : "GET",
      // With this header, a refusal does not open the browser's password box at every poll.
      headers: { "content-type": "application/json", "x-requested-with": "dashboard" },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (response.status in TROUBLES) return { trouble: TROUBLES[response.status] };
    if (response.status === 500) {
      return { trouble: { state: "Failing", text: "The worker answers with HTTP status 500. See its log." } };
    }
    if (response.headers.get("content-type")?.startsWith("application/json")) return { found: await response.json() };
    return { trouble: NO_ANSWER };
  } catch {
    return { trouble: NO_ANSWER };
  }
}

// The worker's JSON. Any failure but an id that is not found is thrown, as a sentence for the reader.
export async function fetched(path, request) {
  const { found, trouble } = await call(path, request);
  if (trouble) throw new Error(trouble.text);
  if (found.error && found.error.code !== "not_found") throw new Error(found.error.message);
  return found;
}

export const ask = (request) => fetched("requests", request);
