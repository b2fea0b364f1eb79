const address = process.env.HYBRIDCF_URL ?? "http://127.0.0.1:6066";

async function post(path, body, token) {
  const headers = { "content-type": "application/json" };
  if (token) headers.authorization = `Bearer ${token}`;
  const response = await fetch(address + path, { method: "POST", headers, body: JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error.message), { status: response.status });
  return reply;
}

// Gives a receipt, {after}. A request that carries this `after` is sure to reflect the events.
export const send = (events) => post("/events", events, process.env.HYBRIDCF_HTTP_WRITE_TOKEN);

// Gives the answer to a request, or an array of answers to an array of requests.
export const ask = (requests) => post("/requests", requests, process.env.HYBRIDCF_HTTP_TOKEN);

export function show(heading, answer) {
  if (answer.error) throw new Error(answer.error.message);
  console.log(`${heading}: ${answer.items.map((item) => item.title).join(", ")}`);
}
