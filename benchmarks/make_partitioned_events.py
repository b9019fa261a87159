"""Events with 200 values of `app_id`, evenly mixed. Its argument is their number."""

import sys

from tests.support.events import shop_events

if __name__ == "__main__":
    for number, event in enumerate(shop_events(int(sys.argv[1]))):
        sys.stdout.buffer.write(b"app-%d%b\n" % (number % 200, event[event.index(b"\t") :]))
