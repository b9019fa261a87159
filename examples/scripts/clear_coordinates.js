// For jsEnrichment. Removes the coordinates of events from one country. Set params = { country = "DE" }.

function process(event, params) {
  if (event.getGeo_country() === params.country) {
    event.setGeo_latitude(null);
    event.setGeo_longitude(null);
  }
}
