"""Known answers that both jq and JavaScript must give."""

VERSION_5, VERSION_6 = "snowbridge_version = 5\n", "snowbridge_version = 6\n"

# These are the results of version 5.
HASHES = [
    ("alice", "sha1", "", "6f55554b26bbc608b8dcc4924058b3ac8fd7c2fadfecd482"),
    ("alice", "sha256", "", "219ef309cfadabedbb968937a767760af279fe92d9d57489"),
    ("alice", "md5", "pepper", "6c4e4e793153a1c1747d7fd8512f73a2edf97555416b9291"),
    ("Zoë", "sha256", "pepper", "198c6879c2edad98c9f1601d9c5f044a40d8189014b43609"),
    ("", "sha256", "pepper", "d7a6647fa0e19a9d418801774397721fc1e7859ba6e59f10"),
]

# A layout, a text, and its milliseconds; None if it does not fit.
TIMES = [
    ("2006-01-02T15:04:05.999Z", "2026-03-04T05:06:07.12Z", 1772600767120),
    ("2006-01-02T15:04:05.999Z", "2026-03-04T05:06:07Z", 1772600767000),
    ("2006-01-02T15:04:05.999Z", "2026-03-04T05:06:07+01:00", None),
    ("2006-01-02 15:04:05", "2026-03-04 05:06:07.12", 1772600767120),
    ("2006-01-02 15:04:05.000", "2026-03-04 05:06:07.12", None),
    ("2006-01-02T15:04:05Z07:00", "2026-03-04T03:36:07-01:30", 1772600767000),
    ("Mon, _2 Jan 06 3:04:05 PM -0700", "Wed,  4 mar 26 6:06:07 AM +0100", 1772600767000),
    ("Monday January 2 2006 03pm MST", "Wednesday March 4 2026 12am UTC", 1772582400000),
    ("x_2006 002 -07", "x_2026 063 +00", 1772582400000),
    ("Monitor 2006", "Monitor 1970", 0),
    ("1/2/2006", "12/31/1969", -86400000),
    ("2006-01-02", "2026-02-30", None),
    ("2006-01-02 15", "2026-02-03 24", None),
]
