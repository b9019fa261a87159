# The definitions that a user's program needs are put before it, as one line.
# Each starts a line with `def`, and comments stand alone on their lines.
# Built-ins bind to each other early, so each one that uses a replaced function is defined again.

def _need($kind; $name): if type == $kind then . else error("\($name) cannot be applied to a value of type \(type)") end;
def _host($name; $arguments): [$name, .] + $arguments | debug | input | if .[0] then .[1] else .[1] | error end;

# Snowbridge's functions.
def epoch($layout): _host("epoch"; [$layout, 1000000000]);
def epochMillis($layout): _host("epoch"; [$layout, 1000000]);
def epoch: epoch("2006-01-02T15:04:05.999Z");
def epochMillis: epochMillis("2006-01-02T15:04:05.999Z");
def hash($digest; $salt): _host("hash"; [$digest, $salt]);
def hash($digest): error("hash takes a digest and a salt");
def hash: hash(null);

# Objects have no order in gojq: they go by sorted key.
def _by_key: if type == "object" then .[keys[]] else .[] end;
def _children: if type == "object" then .[keys[]] elif type == "array" then .[] else empty end;
def keys_unsorted: keys;
def map(f): [_by_key | f];
def map_values(f): _by_key |= f;
def to_entries: [keys[] as $key | {$key, value: .[$key]}];
def _from_entries: from_entries;
def from_entries: [_by_key] | _from_entries;
def with_entries(f): to_entries | map(f) | _from_entries;
def any(f): any(_by_key; f);
def all(f): all(_by_key; f);
def recurse: recurse(_children);
def walk(f): def visit: if type == "object" then map_values(visit) elif type == "array" then map(visit) end | f; visit;
def paths: path(..) | select(length > 0);
def paths(f): path(.. | select(f)) | select(length > 0);
def leaf_paths: paths(scalars);
def _stream($path):
  if [limit(1; _children)] == [] then [$path, .]
  else (keys[] as $key | .[$key] | _stream($path + [$key])), [$path + keys[-1:]] end;
def tostream: _stream([]);
def _combinations: combinations;
def combinations: if length == 0 then [] else _need("array"; "combinations") | map([_by_key]) | _combinations end;
def combinations(n): [limit(n; repeat(.))] | combinations;
def _flatten_to($depth): flatten($depth);
def flatten($depth): [_by_key] | _flatten_to($depth | _need("number"; "flatten"));
def flatten: flatten(1000000);

# A string can be indexed.
def _item($key):
  if type == "string" and ($key | type) == "number" then (. / "")[$key]
  elif . == null and ($key | type) == "array" then [null][0]
  else .[$key] end;
def first: _item(0);
def last: _item(-1);
def nth($n): _item($n);
def truncate_stream(events): . as $depth | null | events | select(first | length > $depth) | .[0] |= .[$depth:];

# What rewriting.py puts in the place of syntax.
def _values_of(term): term | _by_key;
def _values_of_or_nothing(term): term | _children;
def _item_of(term; key): key as $key | term | _item($key);
def _item_of_or_nothing(term; key): key as $key | term | try _item($key);
def _same: .;

# Values as text.
def tojson: _host("tojson"; []);
def tostring: if type == "string" then . else tojson end;
# Interpolation and the @ formats call `format`.
def _format($name): format($name);
def _numbers_as_text: map(if type == "number" then tojson end);
def _cells: map(if type == "number" and isnan then null end);
def format($name):
  if $name == "text" then tostring
  elif $name == "json" then tojson
  elif $name == "csv" and type == "array" then _cells | map(if type == "number" then tojson else [.] | _format("csv") end) | join(",")
  elif $name == "tsv" and type == "array" then _cells | _numbers_as_text | _format("tsv")
  elif $name == "base64d" or $name == "urid" then tostring | _host("@" + $name; [])
  elif $name == "html" then tostring / "\u0000" | map(_format("html")) | join("\u0000")
  elif $name == "uri" or $name == "base64" then tostring | _format($name)
  elif $name == "sh" then [if type == "array" then .[] end | if type == "number" then tojson else [.] | _format("sh") end] | join(" ")
  else _format($name) end;
def _join($separator): join($separator);
def join($separator): _numbers_as_text | _join($separator);
def fromjson: _host("fromjson"; []);
def _tonumber: tonumber;
# libjq reads "nan" and "infinity".
def tonumber: if type == "string" and (contains("n") or contains("N")) then error("tonumber: invalid number") else _tonumber end;
def _split($separator): split($separator);
def split($separator): _split($separator) | if . == [] and $separator != "" then [""] end;

# Other built-ins that differ at their edges.
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(_by_key; key);
def JOIN($index; key): map([., _item_of($index; key)]);
def _abs: abs;
def abs: _need("number"; "abs") | _abs;
def _isnan: isnan;
def isnan: . != null and (_need("number"; "isnan") | _isnan);
def gamma: tgamma;
def scalb(x; exponent): ldexp(x; exponent);
def _reverse: reverse;
def reverse: _need("array"; "reverse") | _reverse;
def _transpose: transpose;
def transpose: _need("array"; "transpose") | map(_need("array"; "transpose")) | _transpose;
def _indices($part): indices($part);
def indices($part):
  if type == "string" then _indices($part | _need("string"; "indices")) elif . != null then _need("array"; "indices") | _indices($part) end;
def index($part): indices($part)[0];
def rindex($part): indices($part)[-1];
def bsearch($wanted):
  _need("array"; "bsearch") as $items
  | [0, length] | until(.[0] == .[1]; (add / 2 | floor) as $middle | if $items[$middle] < $wanted then .[0] = $middle + 1 else .[1] = $middle end)
  | .[0] | if . < ($items | length) and $items[.] == $wanted then . else -1 - . end;

# Integer arithmetic is exact at any size. The operators call `_plus`, `_minus` and so on.
def _is_small: type != "number" or fabs < 9007199254740992;
def _exactly($operator; left; right; apply):
  right as $right | left as $left | ([$left, $right] | apply) as $rounded
  | if ($rounded | type) != "number" or ($rounded | _is_small) and ($left | _is_small) and ($right | _is_small) then $rounded
    else (null | _host("exactly"; [$operator, $left, $right])) // $rounded end;
def _sum(left; right): left + right;
def _difference: .[0] - .[1];
def _product: .[0] * .[1];
def _quotient: .[0] / .[1];
def _remainder: .[0] % .[1];
def _plus(left; right):
  right as $right | if ($right | type) == "number" then _exactly("+"; left; $right; _sum(.[0]; .[1])) else _sum(left; $right) end;
def _minus(left; right): _exactly("-"; left; right; _difference);
def _multiply(left; right): _exactly("*"; left; right; _product);
def _divide(left; right): _exactly("/"; left; right; _quotient);
def _mod(left; right): _exactly("%"; left; right; _remainder);
def _add(values): add(values);
def add(values): [values] | if _add(.[] | numbers | fabs) | _is_small then _add(.[]) else reduce .[] as $value (null; . + $value) end;
def add: add(_by_key);
def _range($from; $to; $step): range($from; $to; $step);
def _small_range($from; $to): range($from; $to);
def range($from; $to; $step):
  ([$from, $to, $step] | map(_need("number"; "range"))) as $checked
  | if all($checked[]; _is_small) then _range($from; $to; $step)
    elif $step == 0 then empty
    else $from | while(if $step > 0 then . < $to else . > $to end; . + $step) end;
def range($from; $to): if ($from | _is_small) then _small_range($from; $to) else range($from; $to; 1) end;

# Regular expressions are RE2.
def test($re; $flags): _host("test"; [$re, $flags]);
def match($re; $flags): _host("match"; [$re, $flags])[];
def _named_captures: reduce (.captures[] | select(.name)) as $group ({}; .[$group.name] = $group.string);
def capture($re; $flags): match($re; $flags) | _named_captures;
def scan($re; $flags): match($re; $flags + "g") | if .captures == [] then .string else [.captures[].string] end;
def split($re; $flags):
  [0, (match($re; $flags + "g") | .offset, .offset + .length), null] as $cuts
  | [range(0; $cuts | length; 2) as $at | .[$cuts[$at]:$cuts[$at + 1]]];
def splits($re; $flags): split($re; $flags)[];
def sub($re; replacement; $flags):
  . as $text
  | reduce match($re; $flags) as $match ({results: [], from: 0};
      $text[.from:$match.offset] as $gap
      | [$match | _named_captures | replacement] as $inserts
      | reduce ($inserts | keys[]) as $at (.; .results[$at] += $gap + $inserts[$at])
      | .from = $match.offset + $match.length)
  | if .results == [] then $text else .results[] + $text[.from:] end;
def gsub($re; replacement; $flags): sub($re; replacement; $flags + "g");
def test($re): if ($re | type) == "array" then test($re[0]; $re[1]) else test($re; null) end;
def match($re): if ($re | type) == "array" then match($re[0]; $re[1]) else match($re; null) end;
def capture($re): match($re) | _named_captures;
def scan($re): scan($re; null);
def splits($re): splits($re; null);
def sub($re; replacement): sub($re; replacement; null);
def gsub($re; replacement): sub($re; replacement; "g");

# Times.
def gmtime: _host("gmtime"; [false]);
def localtime: _host("gmtime"; [true]);
def mktime: _host("mktime"; []);
def strftime($layout): _host("strftime"; [$layout, false]);
def strflocaltime($layout): _host("strftime"; [$layout, true]);
def strptime($layout): _host("strptime"; [$layout]);
# libjq's own is quicker, and the same from 1970 on.
def _todate: todate;
def todateiso8601: if type == "number" and . >= 0 then _todate else strftime("%Y-%m-%dT%H:%M:%SZ") end;
def todate: todateiso8601;
# It also takes a fraction, which gojq refuses, because timestamp columns have one.
def fromdateiso8601: (strings | try epoch("2006-01-02T15:04:05Z07:00")) // (strptime("%Y-%m-%dT%H:%M:%S%z") | mktime);
def fromdate: fromdateiso8601;

# Nothing outside the message can be reached. A definition that is used, and names an unknown function, does not compile.
def env: {};
def halt: error("halt");
def halt_error: error;
def halt_error($status): error;
def input: _unavailable_input;
def inputs: _unavailable_inputs;
def debug: _unavailable_debug;
def debug(message): _unavailable_debug;
def stderr: _unavailable_stderr;
def input_filename: _unavailable_input_filename;
def input_line_number: _unavailable_input_line_number;
def modulemeta: _unavailable_modulemeta;
def get_search_list: _unavailable_get_search_list;
def get_jq_origin: _unavailable_get_jq_origin;
def get_prog_origin: _unavailable_get_prog_origin;
