// The protocol's own client, driven by one line of JSON for each request. It checks each event's
// shape and place, and builds the conversation that a front end would show.
const { HttpAgent } = require("@ag-ui/client");
const readline = require("node:readline");

const pages = new Map();
let warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));

async function request({ page, url, thread, add = [], leaveAt, ...parameters }) {
  if (!pages.has(page)) pages.set(page, new HttpAgent({ url, threadId: thread }));
  const agent = pages.get(page);
  agent.addMessages(add);
  const events = [];
  let streamed = null; // what the events alone had built, before the last snapshot
  let failure = null;
  warnings = [];
  const onEvent = ({ event, messages }) => {
    events.push(event);
    if (event.type === "MESSAGES_SNAPSHOT") streamed = structuredClone(messages);
    if (event.type === leaveAt) agent.abortRun();
  };
  try {
    await agent.runAgent(parameters, { onEvent });
  } catch (error) {
    failure = String(error);
  }
  const { messages, pendingInterrupts: interrupts } = agent;
  return { events, messages, streamed, interrupts, failure, warnings };
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await request(JSON.parse(line))));
  }
})();
