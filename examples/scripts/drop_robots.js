// Drops an event if the IAB enrichment, which runs before every script, took its sender for a robot.
const IAB = "iglu:com.iab.snowplow/spiders_and_robots/";

function process(event) {
  const derived = JSON.parse(event.getDerived_contexts() ?? '{"data": []}').data;
  if (derived.some((entity) => entity.schema.startsWith(IAB) && entity.data.spiderOrRobot)) {
    event.drop();
  }
  return [];
}
