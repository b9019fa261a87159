import shutil
import signal
from pathlib import Path

import psutil
import pytest

from snowbridge_py.compat.jars import JARS
from tests.support.command import DATA_ONLY, chain, is_gone, read_lines, wait_until
from tests.support.enrichments import derived, enrich_steps, put_iab, run_enrich, send_payloads
from tests.support.payloads import post, put_enrichment

CHROME = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36"
)
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 "
    "Mobile/15E148 Safari/604.1"
)
HINTS = ['sec-ch-ua-platform: "Windows"', 'Sec-CH-UA-Platform-Version: "15.0.0"']
KEYS = ("deviceClass", "deviceName", "operatingSystemNameVersion", "layoutEngineName", "agentClass", "agentNameVersion")
COLUMNS = (
    *("br_name", "br_family", "br_version", "br_type", "br_renderengine"),
    *("os_name", "os_family", "os_manufacturer", "dvce_type", "dvce_ismobile"),
)


def test_both_libraries(daemon, folder, jars):
    put_enrichment(folder, "yauaa_enrichment_config", {})
    put_enrichment(folder, "user_agent_utils_config", {})
    put_iab(folder)
    put_enrichment(
        folder, "bot_detection_enrichment_config", {"useIab": True, "useYauaa": True, "useAsnLookups": False}
    )
    long = f"Mozilla/5.0 (Linux; Android 10; {'Y' * 400}) Chrome/1.{'2' * 99} é🎉"
    agents = [{"ua": agent} for agent in (CHROME, IPHONE, "curl/8.5.0", "x", long)]
    done = run_enrich(daemon, post(*agents), post({"ua": CHROME}, {}, headers=HINTS), jars_path=jars)

    chrome, iphone, curl, hacker, _, hinted, none = done.events
    assert [
        "|".join(derived(one, "yauaa_context")[key] for key in KEYS) for one in (chrome, hinted, iphone, curl, hacker)
    ] == [
        "Desktop|Desktop|Windows NT ??|Blink|Browser|Chrome 131",
        "Desktop|Desktop|Windows 11|Blink|Browser|Chrome 131",
        "Phone|Apple iPhone|iOS 17.5|AppleWebKit|Browser|Safari 17.5",
        "Robot|Curl|Cloud ??|curl|Robot|Curl 8.5.0",
        "Hacker|Hacker|Hacker|Hacker|Hacker|Hacker",
    ]
    assert derived(none, "yauaa_context") == {"deviceClass": "Unknown"}
    assert ["|".join(one.get(name, "") for name in COLUMNS) for one in (chrome, iphone, hacker, none)] == [
        "Chrome 13|Chrome|131.0.0.0|Browser|WEBKIT|Windows 10|Windows|Microsoft Corporation|Computer|0",
        "Mobile Safari|Safari|17.5|Browser (mobile)|WEBKIT|Mac OS X (iPhone)|iOS|Apple Inc.|Mobile|1",
        "Unknown|Unknown||unknown|OTHER|Unknown|Unknown|Other|Unknown|0",
        "|" * 9,
    ]
    assert [derived(one, "bot_detection")["indicators"] for one in (curl, hacker, chrome)] == [
        ["iab", "yauaa"],
        ["iab"],
        [],
    ]


def start_with_two_routes(daemon, folder, jars):
    put_enrichment(folder, "yauaa_enrichment_config", {"cacheSize": 0})
    steps = enrich_steps(daemon.folder, jars_path=jars)
    return daemon.start("".join(f'route "{name}" {{\n{chain(steps)}{DATA_ONLY}}}\n' for name in "ab"))


def jvm_after_an_event(process):
    before = len(read_lines(process.out))
    send_payloads(process, post({"ua": CHROME}))
    wait_until(lambda: len(read_lines(process.out)) == before + 2, 180)
    family = psutil.Process(process.pid).children(recursive=True)
    (jvm,) = [child for child in family if any("libjvm" in part.path for part in child.memory_maps())]
    return jvm


@pytest.mark.timeout(400)
def test_a_jvm_that_hangs_is_replaced_and_an_idle_one_is_not(daemon, folder, jars):
    idle = jvm_after_an_event(other := start_with_two_routes(daemon, folder, jars))
    process = start_with_two_routes(daemon, folder, jars)
    (hung := jvm_after_an_event(process)).suspend()
    successor = jvm_after_an_event(process)
    assert (is_gone(hung), jvm_after_an_event(other)) == (True, idle)
    socket = Path(successor.cmdline()[-2])
    successor.suspend()
    assert (daemon.finish(process).status, is_gone(successor), socket.parent.exists()) == (0, True, False)


def test_one_jvm_serves_all_steps_comes_back_and_ends_with_the_daemon(daemon, folder, jars):
    process = start_with_two_routes(daemon, folder, jars)
    jvm_after_an_event(process).kill()
    homeless = jvm_after_an_event(process)
    shutil.rmtree(Path(homeless.cmdline()[-2]).parent)
    wait_until(lambda: is_gone(homeless), 120)
    jvm = jvm_after_an_event(process)
    socket = Path(jvm.cmdline()[-2])
    assert (socket.parent.stat().st_mode & 0o777, process.out.read_text().count("Chrome 131")) == (0o700, 12)
    process.send_signal(signal.SIGKILL)
    wait_until(lambda: is_gone(jvm) and not socket.parent.exists())


def test_the_error_says_what_to_fetch_and_what_to_install(daemon, folder):
    put_enrichment(folder, "yauaa_enrichment_config", {})
    config = chain(enrich_steps(daemon.folder, jars_path="lib"))
    assert "run: snowbridge-py fetch-jars --into lib" in daemon.run(config, b"", "validate").stderr
    (daemon.folder / "sitecustomize.py").write_text("import sys\nsys.modules['jpype'] = None")
    assert 'pip install ".[yauaa]"' in daemon.run(config, b"", "validate", env={"PYTHONPATH": "."}).stderr


def test_fetching_from_a_repository(daemon, receiver, jars):
    served = Path(shutil.copytree(jars, daemon.folder / "served"))
    receiver.answer = lambda request: (200, (served / request.path.rpartition("/")[2]).read_bytes())

    def fetch():
        return daemon.run(None, b"", "fetch-jars", "--repository", f"{receiver.url}/maven/", "--into", "lib")

    (served / JARS[-1].name).write_bytes(b"another")
    assert "does not have the checksum" in fetch().stderr
    assert not list((daemon.folder / "lib").iterdir())
    shutil.copy(Path(jars, JARS[-1].name), served)
    assert (fetch().stdout[:14], fetch().stdout[:14]) == (b"Fetched 9 jars", b"Fetched 0 jars")
    assert "/maven/nl/basjes/parse/useragent/yauaa/8.1.1/yauaa-8.1.1.jar" in [one.path for one in receiver.requests]
