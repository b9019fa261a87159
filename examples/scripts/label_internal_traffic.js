// For jsEnrichment. Adds an entity that says whether the event came from one of our own networks.
// Set params = { prefixes = ["10.", "192.168."] }.

function process(event, params) {
  const address = event.getUser_ipaddress() || "";
  const internal = params.prefixes.some((prefix) => address.startsWith(prefix));
  return [{ schema: "iglu:com.acme/traffic_source/jsonschema/1-0-0", data: { internal } }];
}
