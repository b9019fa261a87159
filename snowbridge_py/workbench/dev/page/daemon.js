// Asks the daemon, and tells the user above the list what is wrong or going on.

import { byId, make, refill } from "./dom.js";

const PATIENCE_MS = 2000;
const notices = { problems: new Map(), activity: new Map() };

// The daemon answered, but with an error.
export class Refusal extends Error {}

export async function ask(path, body) {
  const response = await fetch(`/micro/${path}`, body ? { method: "POST", body: JSON.stringify(body) } : {});
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

// A frozen process accepts a connection and never answers, so its request does not fail by itself.
export async function askInTime(path, body) {
  const frozen = "snowbridge-py dev has stopped answering, so this page may be out of date. Is it suspended or busy?";
  const timer = setTimeout(() => notify("problems", "connection", frozen), PATIENCE_MS);
  try {
    const answer = await ask(path, body);
    notify("problems", "connection");
    notify("problems", path);
    return answer;
  } catch (error) {
    if (error instanceof Refusal) notify("problems", path, `snowbridge-py dev refused a request: ${error.message}`);
    else notify("problems", "connection", "snowbridge-py dev does not answer. Is it still running?");
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

// The texts replace those of the same topic. A screen reader reads each change aloud, so equal texts are not drawn again.
export function notify(place, topic, ...texts) {
  const all = [...notices[place].set(topic, texts.filter(Boolean)).values()].flat();
  if (all.join("") !== byId(place).textContent) refill(byId(place), all.map((text) => make("p", {}, text)));
}
