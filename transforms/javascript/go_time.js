// Timestamp columns as Go's time values, and Go's time layouts. The table of layout elements is `compat/go_time.py`'s.
// Parsing is written here again, since a script cannot call Python. A test holds the two to the same results.

const { elements: LAYOUT_ELEMENTS, months: MONTHS, weekdays: WEEKDAYS } = options.layouts;
const LAYOUT = new RegExp(options.layouts.pattern, "g");
const DAY_MS = 86_400_000;
const ZERO_TIME_NS = -62_135_596_800n * 1_000_000_000n;
const pad = (number, width = 2) => String(number).padStart(width, "0");
const floorRemainder = (value, unit) => ((value % unit) + unit) % unit;

/** A month or weekday: a number whose text is its name. */
class NamedNumber extends Number {
  #name;
  constructor(number, name) {
    super(number);
    this.#name = name;
  }
  toString() { return this.#name; }
  String() { return this.#name; }
}

class GoTime {
  // As in flattened JSON. Most timestamps are only copied, so it is parsed on demand.
  #text;
  constructor(text) { this.#text = text; }

  static #at(nanoseconds) {
    const fraction = floorRemainder(nanoseconds, 1_000_000_000n);
    const second = new Date(Number((nanoseconds - fraction) / 1_000_000n)).toISOString().slice(0, -5);
    return new GoTime(`${second}${`.${pad(fraction, 9)}`.replace(/\.?0*$/, "")}Z`);
  }
  static fromDate(date) { return GoTime.#at(BigInt(date.getTime()) * 1_000_000n); }
  static #nanosecondsOf(time) { return (time instanceof Date ? GoTime.fromDate(time) : time).#nanoseconds; }
  get #date() { return new Date(`${this.#text.slice(0, 19)}Z`); }
  get #nanoseconds() { return BigInt(this.Unix()) * 1_000_000_000n + BigInt(this.Nanosecond()); }

  toJSON() { return this.#text; }
  toString() { return `${this.#text.slice(0, -1).replace("T", " ")} +0000 UTC`; }
  String() { return this.toString(); }
  UTC() { return this; }
  IsZero() { return this.#nanoseconds === ZERO_TIME_NS; }

  Unix() { return this.#date.getTime() / 1000; }
  UnixMilli() { return this.Unix() * 1e3 + Math.floor(this.Nanosecond() / 1e6); }
  UnixMicro() { return this.Unix() * 1e6 + Math.floor(this.Nanosecond() / 1e3); }
  UnixNano() { return Number(this.#nanoseconds); }
  Year() { return this.#date.getUTCFullYear(); }
  Month() { return new NamedNumber(this.#date.getUTCMonth() + 1, MONTHS[this.#date.getUTCMonth()]); }
  Day() { return this.#date.getUTCDate(); }
  YearDay() { return (this.#date - this.#date.setUTCMonth(0, 1)) / DAY_MS + 1; }
  Weekday() { return new NamedNumber(this.#date.getUTCDay(), WEEKDAYS[this.#date.getUTCDay()]); }
  Hour() { return this.#date.getUTCHours(); }
  Minute() { return this.#date.getUTCMinutes(); }
  Second() { return this.#date.getUTCSeconds(); }
  Nanosecond() { return Number(this.#text.slice(20, -1).padEnd(9, "0")); }

  Sub(other) { return Number(this.#nanoseconds - GoTime.#nanosecondsOf(other)); }
  Before(other) { return this.Sub(other) < 0; }
  After(other) { return this.Sub(other) > 0; }
  Equal(other) { return this.Sub(other) === 0; }
  Add(duration) { return GoTime.#at(this.#nanoseconds + BigInt(Math.trunc(duration))); }
  Truncate(duration) {
    if (duration < 1) return this;
    return GoTime.#at(this.#nanoseconds - floorRemainder(this.#nanoseconds - ZERO_TIME_NS, BigInt(Math.trunc(duration))));
  }
  Round(duration) { return duration < 1 ? this : this.Add(duration / 2).Truncate(duration); }
  AddDate(years, months, days) {
    const moved = this.#date;
    moved.setUTCFullYear(this.Year() + years, this.Month() - 1 + months, this.Day() + days);
    return GoTime.fromDate(moved).Add(this.Nanosecond());
  }

  Format(layout) {
    const [month, weekday, day, hour] = [this.Month(), this.Weekday(), this.Day(), this.Hour()];
    const texts = {
      January: month.String(), Jan: month.String().slice(0, 3), "01": pad(+month), 1: +month,
      Monday: weekday.String(), Mon: weekday.String().slice(0, 3),
      2006: pad(this.Year(), 4), "06": pad(this.Year() % 100),
      "002": pad(this.YearDay(), 3), "02": pad(day), _2: String(day).padStart(2), 2: day,
      15: pad(hour), "03": pad(hour % 12 || 12), 3: hour % 12 || 12,
      PM: hour < 12 ? "AM" : "PM", pm: hour < 12 ? "am" : "pm",
      "04": pad(this.Minute()), 4: this.Minute(), "05": pad(this.Second()), 5: this.Second(),
      MST: "UTC", "-07:00": "+00:00", "-0700": "+0000", "-07": "+00", "Z07:00": "Z", Z0700: "Z", Z07: "Z",
    };
    return String(layout).replace(LAYOUT, (element) => {
      if (element in texts) return texts[element];
      const fraction = element[0] + pad(this.Nanosecond(), 9).slice(0, element.length - 1);
      return element[1] === "9" ? fraction.replace(/[.,]?0*$/, "") : fraction;
    });
  }
}

/** What each element of the layout matched in the text; the fraction is under ".". Null if it does not fit. */
function matchLayout(text, layout) {
  const pieces = layout.split(LAYOUT), elements = []; // text and elements in turn
  const pattern = pieces.map((piece, at) => {
    if (at % 2 === 0) return RegExp.escape(piece);
    if (!(piece in LAYOUT_ELEMENTS)) {
      elements.push(".");
      return piece[1] === "9" ? "([.,][0-9]+)?" : `([.,][0-9]{${piece.length - 1}})`;
    }
    const takesFraction = /^0?5$/.test(piece) && !/^[.,][09]/.test(pieces.slice(at + 1).join(""));
    elements.push(piece, ...(takesFraction ? ["."] : []));
    return `((?i:${LAYOUT_ELEMENTS[piece]}))${takesFraction ? "([.,][0-9]+)?" : ""}`;
  });
  const match = new RegExp(`^${pattern.join("")}$`).exec(text);
  return match && Object.fromEntries(elements.map((element, at) => [element, match[at + 1]]).filter(([, part]) => part));
}

function parseGoTime(text, layout) {
  const found = matchLayout(text, layout);
  if (!found) throw new RangeError("the text does not fit the time layout");
  const number = (names, absent = 0) => Number(found[names.find((name) => name in found)] ?? absent);
  const year = "06" in found ? number(["06"]) + (number(["06"]) >= 69 ? 1900 : 2000) : number(["2006"], 1);
  const monthName = (found.January ?? found.Jan)?.slice(0, 3).toLowerCase();
  const month = monthName ? MONTHS.findIndex((name) => name.toLowerCase().startsWith(monthName)) : number(["01", "1"], 1) - 1;
  const half = (found.PM ?? found.pm)?.toUpperCase();
  let hour = number(["15", "03", "3"]);
  if (half && hour <= 12) hour = (hour % 12) + (half === "PM" ? 12 : 0);
  const [minute, second] = [number(["04", "4"]), number(["05", "5"])];

  const date = new Date(0), byDayOfYear = "002" in found;
  date.setUTCFullYear(year, byDayOfYear ? 0 : month, number(["002", "02", "_2", "2"], 1));
  const overflowed = date.getUTCFullYear() !== year || (!byDayOfYear && date.getUTCMonth() !== month);
  if (overflowed || hour > 23 || number(["03", "3"]) > 12 || minute > 59 || second > 59) {
    throw new RangeError("the date or time is out of range");
  }
  const zone = found[Object.keys(found).find((element) => element.includes("07"))] ?? "Z";
  const [, sign = "+", zoneHours = 0, zoneMinutes = 0] = /([+-])(\d\d):?(\d\d)?/.exec(zone) ?? [];
  const offset = Number(`${sign}1`) * (zoneHours * 60 + Number(zoneMinutes));
  date.setUTCHours(hour, minute - offset, second, Number((found["."] ?? ".").slice(1, 4).padEnd(3, "0")));
  return date;
}
