"""A reload is refused when a field loses its masking, however the steps are arranged."""

import json
import signal

import pytest
from hypothesis import given, settings, strategies

from snowbridge_py.plan.comparison import reasons_for_a_restart
from snowbridge_py.plan.loading import load_config
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, read_lines, route, step, wait_until
from tests.support.events import columns_of, line
from tests.support.payloads import EXAMPLE_SCHEMAS, put_enrichment


def hashing(*names, strategy="hash", **options):
    fields = {name: {"strategy": strategy} for name in names}
    return step("opensnowcat", filters={"transform": {"salt": "pepper", "fields": fields}}, **options)


def keep(*names):
    return step("keep", fields=list(names))


def scrub(*kinds, **options):
    return step("scrub", detect=dict.fromkeys(kinds, "redact"), **options)


def anonymizing(octets):
    rule = {"strategy": "anonymize_ip", "anon_octets": octets}
    return step("opensnowcat", filters={"transform": {"fields": {"user_ipaddress": rule}}})


def suppress(*names, path="erased", column=""):
    return step("suppress", fields=list(names), list=path, column=column)


def steps(*uses):
    return chain(*uses) + DATA_ONLY


USER, EMAIL = "com.acme.user", "com.acme.user.email"
SCRIPT = step("js", script="const main = (input) => input")
DROP = step("spEnrichedFilter", atomic_field="app_id", regex="qa", filter_action="drop")
EMPTYING = {"contexts": {"strategy": "redact", "redact_value": ""}}
NO_CONTEXTS = step("opensnowcat", filters={"transform": {"fields": EMPTYING}})
FOLLOWED_LABEL = step(
    "opensnowcat", filters={"transform": {"fields": {"se_label": {"strategy": "redact", "copies": True}}}}
)
FILTER_FILE = block("filter_target", "file", 'path = "filtered"')


@pytest.fixture
def reasons(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan_of(text):
        (tmp_path / "config.hcl").write_text(text + FAILURE_FILE)
        return load_config("config.hcl", {}).plan

    def reasons(old, new, meanwhile=lambda: None):
        running = plan_of(old)
        meanwhile()
        return "; ".join(reasons_for_a_restart(plan_of(new), running))

    return reasons


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (steps(hashing("user_id", "se_label")), steps(hashing("se_label")), "user_id would no longer be masked"),
        (steps(hashing("user_id")), steps(hashing("se_label"), hashing("se_action")), "user_id would no longer be"),
        (steps(hashing(USER)), steps(hashing(EMAIL)), f"{USER} would no longer be masked"),
        (steps(hashing("user_id")), steps(hashing("user_id", copies=False)), "the copies of user_id"),
        (steps(hashing("user_id")), steps(keep("page_url")), "the copies of user_id"),
        (steps(hashing("user_id"), keep("page_url")), steps(keep("page_url"), hashing("user_id")), "the copies of"),
        (steps(hashing(f"{USER}.first_name")), steps(hashing(f"{USER}.firstname")), "first_name would no longer be"),
        (steps(keep(f"{USER}.firstName")), steps(keep(f"{USER}.first_name")), "first_name would no longer be removed"),
        (steps(hashing(USER), keep("page_url", EMAIL)), steps(keep("page_url", EMAIL), hashing(USER)), "the copies"),
        (steps(hashing(EMAIL), keep("contexts")), steps(keep("contexts"), hashing(EMAIL)), "the copies"),
        (steps(hashing("user_id")), steps(hashing("user_id", copies=False), hashing("user_id")), "the copies"),
        (steps(hashing("user_id"), scrub("card")), steps(scrub("card"), hashing("user_id")), "the copies"),
        (steps(anonymizing(2)), steps(anonymizing(1)), "user_ipaddress would no longer be masked"),
        (steps(hashing("user_ipaddress")), steps(anonymizing(2)), "user_ipaddress would no longer be masked"),
        (steps(scrub("ip")), steps(step("scrub", detect={"ip": "anonymize_ip"})), "the start of each ip"),
        (steps(suppress("user_id"), DROP) + FILTER_FILE, steps(DROP, suppress("user_id")) + FILTER_FILE, "filter them"),
        (steps(suppress("user_id"), suppress("user_id", column="old")), steps(suppress("user_id")), "suppressed by"),
        (steps(suppress("user_id", column="id")), steps(suppress("user_id", column="name")), "suppressed by"),
        (steps(hashing(EMAIL)), steps(hashing("com_acme.user.email")), f"{EMAIL} would no longer be masked"),
        (steps(hashing("com.acme.shop.user.id")), steps(hashing("com.acme.shop")), "user.id would no longer be masked"),
        (steps(keep(EMAIL, f"{USER}.plan"), hashing(USER)), steps(keep(f"{USER}.plan"), hashing(USER)), "the copies"),
        (steps(scrub("card"), hashing(EMAIL)), steps(scrub("card", "email"), hashing(EMAIL)), "the copies"),
        (steps(scrub("email", **{"except": [USER]}), hashing(EMAIL)), steps(scrub("email"), hashing(EMAIL)), "copies"),
        (steps(hashing(EMAIL)), steps(NO_CONTEXTS, hashing(EMAIL)), "the copies"),
        (
            route("a", DATA_ONLY, suppress("user_id"), DROP) + FILTER_FILE,
            route("a", DATA_ONLY, DROP, suppress("user_id")) + FILTER_FILE,
            "filter them",
        ),
        (steps(hashing("user_id")), steps(SCRIPT), "user_id would no longer be masked"),
        (steps(hashing(EMAIL, copies=False)), steps(keep("contexts")), f"{EMAIL} would no longer be masked"),
        (steps(keep("app_id")), steps(keep("app_id", "user_id")), "user_id would no longer be removed"),
        (steps(keep(EMAIL)), steps(keep(USER)), f"{USER} would no longer be removed"),
        (steps(keep("app_id")), steps(hashing("user_id")), "not listed would no longer be removed"),
        (steps(scrub("email", "card")), steps(scrub("email")), "each card would no longer be masked"),
        (steps(scrub("ip")), steps(scrub("ip", **{"except": ["page_url"]})), "each ip would no longer be masked"),
        (steps(scrub("ip")), steps(scrub("ip", only=["page_url"])), "each ip would no longer be masked"),
        (steps(scrub("ip", only=["se_label"])), steps(scrub("ip", only=["page_url"])), "each ip would no longer be"),
        (steps(scrub("secret")), steps(scrub("secret", url_parameters={"code": "keep"})), "each secret would no"),
        (steps(scrub(keep_url_parameters=["q"])), steps(scrub(keep_url_parameters=["q", "e"])), "that is not listed"),
        (steps(scrub("ip")), steps(scrub("ip", protect_fingerprint=False)), "event_fingerprint would no longer be"),
        (
            steps(scrub("ip"), hashing("user_id")),
            steps(scrub("ip"), hashing("user_id", protect_fingerprint=False)),
            "without replacing event_fingerprint",
        ),
        (steps(FOLLOWED_LABEL), steps(hashing("se_label")), "the copies of se_label"),
        (steps(step("consent")), steps(DROP), 'would pass without this: "consent" in'),
        (steps(step("consent")), steps(step("consent", honor_gpc=False)), "would pass without this: no Sec-GPC"),
        (steps(scrub("phone", phone_regions=["GB"])), steps(scrub("phone")), "of the region GB"),
        (steps(suppress("user_id", "se_label")), steps(suppress("user_id")), "suppressed by se_label"),
        (
            steps(suppress("user_id"), suppress("user_id", path="more")),
            steps(suppress("user_id")),
            "suppressed by user_id",
        ),
        (steps(hashing("user_id"), SCRIPT), steps(hashing("user_id")), "no script or program"),
        (
            steps(hashing("user_id")),
            route("default", DATA_ONLY, hashing("user_id")) + route("new", DATA_ONLY),
            'on the route "new", user_id',
        ),
        (
            steps(hashing("user_id")) + FILTER_FILE,
            route("default", DATA_ONLY, hashing("user_id")) + FILTER_FILE,
            "in the filter target, user_id",
        ),
    ],
)
def test_what_loses_masking_is_refused(reasons, old, new, said):
    assert said in reasons(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (steps(hashing("user_id"), hashing("se_label")), steps(hashing("se_label", "user_id"))),
        (steps(hashing("se_label", "user_id")), steps(hashing("user_id"), hashing("se_label"))),
        (steps(hashing("user_id")), steps(hashing("USER_ID", strategy="redact"))),
        (steps(hashing(EMAIL)), steps(hashing(EMAIL, USER))),
        (steps(hashing("se_label")), steps(FOLLOWED_LABEL)),
        (steps(scrub("ip", only=["page_url"])), steps(scrub("ip", only=["page_url", "se_label"]))),
        (steps(scrub("ip", only=["page_url"])), steps(scrub("ip"))),
        (steps(keep(USER), keep(EMAIL)), steps(keep(EMAIL), keep(USER))),
        (steps(anonymizing(1)), steps(anonymizing(2))),
        (steps(scrub("card"), hashing("user_id")), steps(scrub("card"), hashing("user_id", "se_label"))),
        (steps(suppress("user_id"), suppress("user_id", "se_label")), steps(suppress("user_id", "se_label"))),
        (steps(suppress("user_id"), DROP), steps(DROP, suppress("user_id"))),
        (steps(hashing("user_id", copies=False)), steps(keep("app_id"))),
        (steps(keep("app_id", "user_id")), steps(keep("app_id"))),
        (steps(keep("app_id")), steps(hashing("user_id"), keep("app_id", "user_id"))),
        (steps(scrub("email"), scrub("card")), steps(scrub("card", "email"))),
        (steps(suppress("user_id"), suppress("se_label")), steps(suppress("se_label", "user_id"))),
        (steps(hashing("user_id")), route("default", DATA_ONLY, hashing("user_id"))),
        (route("a", DATA_ONLY, hashing("user_id")), chain(hashing("user_id")) + route("b", DATA_ONLY)),
    ],
)
def test_what_only_rearranges_or_adds_masking_is_taken(reasons, old, new):
    assert reasons(old, new) == ""


NAMES = strategies.lists(
    strategies.sampled_from(["user_id", "page_url", "contexts", USER, EMAIL, "com_acme_user.id"]),
    min_size=1,
    unique=True,
)
MASKING_STEPS = strategies.one_of(
    NAMES.map(lambda names: keep(*names)),
    NAMES.map(lambda names: hashing(*(name for name in names if name != "contexts"))),
    strategies.sampled_from([scrub("ip"), anonymizing(1), SCRIPT]),
)


@given(chosen=strategies.lists(MASKING_STEPS, min_size=1, max_size=4), last=MASKING_STEPS)
@settings(max_examples=60)
def test_a_step_can_always_be_added_at_the_end(reasons, chosen, last):
    assert reasons(steps(*chosen), steps(*chosen, last)) == ""


def test_an_enrichment_and_a_rule_can_take_each_others_place(reasons, tmp_path):
    (folder := tmp_path / "enrichments").mkdir()
    strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "pepper"}}
    put_enrichment(folder, "pii_enrichment_config", {"pii": [{"pojo": {"field": "user_id"}}], "strategy": strategy})
    masking = steps(step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path="enrichments"))
    by_rule = steps(step("enrich", schemas_path=EXAMPLE_SCHEMAS), hashing("user_id"))
    assert (reasons(masking, by_rule), reasons(by_rule, masking)) == ("", "")

    def mask_only_anonymous_events():
        file = json.loads((path := folder / "pii_enrichment_config.json").read_text())
        path.write_text(json.dumps(file | {"data": file["data"] | {"anonymousOnly": True}}))

    assert reasons(masking, masking, mask_only_anonymous_events).startswith("user_id would no longer be masked")


def test_one_of_two_paths_with_a_wildcard_cannot_vanish(reasons, tmp_path):
    def put(*keys):
        entity = {"field": "contexts", "schemaCriterion": "iglu:com.acme/user/jsonschema/1-*-*"}
        rules = [{"json": entity | {"jsonPath": f"$.*.{key}"}, "optional": True} for key in keys]
        strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "pepper"}}
        put_enrichment(tmp_path / "enrichments", "pii_enrichment_config", {"pii": rules, "strategy": strategy})

    (tmp_path / "enrichments").mkdir()
    config = steps(step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path="enrichments"))
    put("email")
    assert reasons(config, config, lambda: put("email", "phone")) == ""
    assert reasons(config, config, lambda: put("phone")).startswith(f"{USER} would no longer be masked")


def test_a_path_of_the_pii_enrichment_may_be_widened_but_not_narrowed(reasons, tmp_path):
    def put(version, path):
        entity = {"field": "contexts", "schemaCriterion": f"iglu:com.acme/user/jsonschema/{version}", "jsonPath": path}
        strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "pepper"}}
        parameters = {"pii": [{"json": entity, "optional": True}], "strategy": strategy}
        put_enrichment(tmp_path / "enrichments", "pii_enrichment_config", parameters)

    (tmp_path / "enrichments").mkdir()
    config = steps(step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path="enrichments"))
    put("1-0-0", "$.email")
    assert reasons(config, config, lambda: put("1-*-*", "$.['email','plan']")) == ""
    assert EMAIL in reasons(config, config, lambda: put("1-0-*", "$.['email','plan']"))
    assert EMAIL in reasons(config, config, lambda: put("1-0-*", "$.['Email','plan']"))
    put("1-*-*", "$.address.zip")
    assert "address.zip" in reasons(config, config, lambda: put("1-*-*", "$['address.zip']"))


def test_a_rule_cannot_replace_anon_ip_which_also_masks_the_senders_address(reasons, tmp_path):
    (tmp_path / "enrichments").mkdir()
    put_enrichment(tmp_path / "enrichments", "anon_ip", {"anonOctets": 2})
    old = steps(step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path="enrichments"))
    assert "sender's address" in reasons(old, steps(step("enrich", schemas_path=EXAMPLE_SCHEMAS), anonymizing(4)))


def test_a_plan_equals_that_of_the_same_config_until_a_file_changes(tmp_path):
    (script := tmp_path / "step.py").write_text("def main(message): return message")
    (path := tmp_path / "config.hcl").write_text(steps(hashing("user_id"), step("python", script_path=str(script))))
    first = load_config(str(path), {})
    assert load_config(str(path), {}).plan == first.plan
    script.write_text("def main(message): return [message]")
    second = load_config(str(path), {}, "run", first.plugins)
    assert [one.name for one in second.plan.plugins if second[one] is not first.plugins.get(one)] == ["python"]


def reloaded(daemon, process, config):
    """Returns the line that the reload logs."""

    def outcomes():
        return [text for text in process.log().splitlines() if "Reloaded the" in text or "was refused" in text]

    count = len(outcomes())
    (daemon.folder / "config.hcl").write_text(config)
    process.send_signal(signal.SIGHUP)
    return wait_until(lambda: outcomes()[count:])[0]


def test_no_id_flows_in_the_clear_after_a_reload_that_drops_its_rule(daemon):
    process = daemon.start(steps(hashing("user_id"), hashing("se_label")))
    wait_until(lambda: "Starting" in process.log())
    assert "Reloaded" in reloaded(daemon, process, steps(hashing("user_id", "se_label")))
    assert "was refused" in reloaded(daemon, process, steps(hashing("se_label")))
    (event,) = daemon.finish(process, line(user_id="someone")).lines
    assert len(columns_of(event)["user_id"]) == 64


def test_a_reload_cannot_weaken_a_salt(daemon):
    def config(salt, for_scrub="s" * 16, **more):
        fields = {"user_id": {"strategy": "hash"}, "se_label": {"strategy": "redact"}} | more
        rules = step("opensnowcat", filters={"transform": {"salt": salt, "fields": fields}})
        return steps(rules, step("scrub", salt=for_scrub, detect={"email": "hash"}))

    good, bare = "s" * 16, {"strategy": "hash", "salt": ""}
    process = daemon.start(config(good))
    wait_until(lambda: "Starting" in process.log())
    for weaker in (config(""), config(good, ""), config(good, se_label=bare), config(good, event_fingerprint=bare)):
        assert "more would be hashed without a salt" in reloaded(daemon, process, weaker)
    assert "a salt would have under 16 bytes" in reloaded(daemon, process, config("pepper"))
    assert "Reloaded" in reloaded(daemon, process, config("t" * 16))


def test_a_hash_without_a_salt_does_not_excuse_shortening_another_salt(reasons):
    def config(salt):
        fields = {"user_id": {"strategy": "hash"}, EMAIL: {"strategy": "hash", "salt": ""}}
        return steps(step("opensnowcat", filters={"transform": {"salt": salt, "fields": fields}}))

    assert reasons(config("s" * 16), config("pepper")) == "a salt would have under 16 bytes"
    assert reasons(config("s" * 16), config("t" * 16)) == reasons(config("pepper"), config("s" * 16)) == ""


def test_a_salt_that_was_weak_already_stops_no_reload(reasons):
    bare = step("scrub", salt="", detect={"email": "hash"})
    assert reasons(steps(bare), steps(hashing("user_id"), bare)) == reasons(DATA_ONLY, steps(bare)) == ""


def test_a_source_is_told_of_an_archive_that_a_reload_adds(daemon):
    config = block("source", "patient") + FAILURE_FILE + route("out", DATA_ONLY)
    lake = block("target", "archive", hcl(url="lake"))
    process = daemon.start(config)
    wait_until(lambda: read_lines(daemon.folder / "openings"))
    for added in (route("more", DATA_ONLY), route("lake", lake), ""):
        assert "Reloaded" in reloaded(daemon, process, config + added)
    assert read_lines(daemon.folder / "openings") == [b"soon", b"late", b"soon"]


def test_more_decimals_mask_less(reasons):
    def latitude(**rule):
        return steps(step("opensnowcat", filters={"transform": {"fields": {"geo_latitude": rule}}}))

    whole, tenths = (latitude(strategy="round", decimals=count) for count in (0, 1))
    emptied = latitude(strategy="redact")
    assert not reasons(tenths, whole)
    assert not reasons(whole, emptied)
    assert reasons(whole, tenths)
    assert reasons(emptied, whole)


def test_the_fingerprint_cannot_lose_its_protection(reasons):
    protected, bare = steps(hashing("user_id")), steps(hashing("user_id", protect_fingerprint=False))
    assert "event_fingerprint" in str(reasons(protected, bare))
    assert not reasons(bare, protected)
