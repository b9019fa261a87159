"""What the targets for analytics and advertising services share, and what the author of another one imports."""

from snowbridge_py.connectors.vendors.contract import MappedEvent, Reaction, VendorAnswer, VendorApi, VendorField
from snowbridge_py.connectors.vendors.errors import UnsendableError
from snowbridge_py.connectors.vendors.facts import Facts
from snowbridge_py.connectors.vendors.settings import VendorSettings, credential, vendor_limits
from snowbridge_py.connectors.vendors.target import VendorTarget

__all__ = [
    "Facts",
    "MappedEvent",
    "Reaction",
    "UnsendableError",
    "VendorAnswer",
    "VendorApi",
    "VendorField",
    "VendorSettings",
    "VendorTarget",
    "credential",
    "vendor_limits",
]
