"""Strict stand-ins for the vendors' services, on loopback."""

from tests.support.vendors.amplitude import Amplitude
from tests.support.vendors.braze import Braze
from tests.support.vendors.ga4 import Ga4
from tests.support.vendors.meta import Meta
from tests.support.vendors.mixpanel import Mixpanel

VENDORS = {mock.target: mock for mock in (Meta, Amplitude, Mixpanel, Braze, Ga4)}
