# Put before each user's program, as one line. Comments must stand alone on their lines.
# Built-ins bind to each other early, so each one that uses a replaced function is defined again.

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
def keys_unsorted: keys;
def to_entries: [keys[] as $key | {$key, value: .[$key]}];
def with_entries(f): to_entries | map(f) | from_entries;
def map(f): [_by_key | f];
def add: add(_by_key);
def paths: if type == "object" or type == "array" then keys[] as $key | [$key], [$key] + (.[$key] | paths) else empty end;
def paths(f): paths as $path | select(getpath($path) | f) | $path;
def tojson: _host("tojson"; []);
def tostring: if type == "string" then . else tojson end;
# Interpolation and the @ formats call `format`.
def _format($name): format($name);
def _numbers_as_text: map(if type == "number" then tojson end);
def format($name):
  if $name == "text" then tostring
  elif $name == "json" then tojson
  elif $name == "csv" and type == "array" then map(if type == "number" then tojson else [.] | _format("csv") end) | join(",")
  elif $name == "tsv" and type == "array" then _numbers_as_text | _format("tsv")
  else _format($name) end;
def _join($separator): join($separator);
def join($separator): _numbers_as_text | _join($separator);
def _flatten_to($depth): flatten($depth);
def flatten($depth): [_by_key] | _flatten_to($depth);
def flatten: flatten(1000000);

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

# As in jq 1.7.
def leaf_paths: paths(scalars);
def _ltrimstr($text): ltrimstr($text);
def _rtrimstr($text): rtrimstr($text);
def ltrimstr($text): if type == "string" and ($text | type) == "string" then _ltrimstr($text) else . end;
def rtrimstr($text): if type == "string" and ($text | type) == "string" then _rtrimstr($text) else . end;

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

# Offsets, and %f.
def fromdateiso8601: epoch("2006-01-02T15:04:05Z07:00")? // epoch("2006-01-02T15:04:05Z0700") // error("fromdate needs a string");
def fromdate: fromdateiso8601;
def _strftime($layout): strftime($layout);
def strftime($layout):
  (if type == "array" then .[5] end | (numbers // 0) | (. - floor) * 1000000 | round | [., 999999] | min | "00000\(.)"[-6:]) as $micros
  | _strftime($layout / "%%" | map(. / "%f" | join($micros)) | join("%%"));
def _strptime($layout): strptime($layout);
def strptime($layout): if $layout | contains("%f") or contains("%z") then _host("strptime"; [$layout]) else _strptime($layout) end;

# Nothing outside the message can be reached. A definition that is used, and names an unknown function, does not compile.
def env: {};
def halt: empty;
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
{} as $ENV |
