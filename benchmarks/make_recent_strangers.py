"""Events of the last hour, no two of which have the same visitor. Its argument is their number."""

import sys

from benchmarks.make_recent_visits import write_events

if __name__ == "__main__":
    write_events(int(sys.argv[1]), visitors_at_a_time=1, events_in_a_visit=1)
