// For jsEnrichment. Sends bots to the failure target. To filter them instead, call event.drop().

// CUBOT is a maker of phones.
const BOT_AGENTS = /(?<!cu)bot\b|crawler|spider|headless/i;

function process(event) {
  const derived = JSON.parse(event.getDerived_contexts());
  for (const entity of derived ? derived.data : []) {
    if (entity.schema.startsWith("iglu:com.iab.snowplow/spiders_and_robots/") && entity.data.spiderOrRobot) {
      throw "a bot, by the IAB list";
    }
  }
  if (BOT_AGENTS.test(event.getUseragent() || "")) throw "a bot, by its user agent";
}
