// For jsEnrichment. Server-side events must bring a shared secret as their app_id. Set params = { secret = env.SECRET }.
// A bare `platform` reads as event.getPlatform(). The code for servers is "srv".

function process(event, params) {
  if (platform !== "srv") return;
  if (event.getApp_id() !== params.secret) throw "a server-side event without the secret";
  event.setApp_id("backend");
  return [{ schema: "iglu:com.acme/verified/jsonschema/1-0-0", data: { platform: new String(platform) } }];
}
