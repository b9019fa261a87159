from snowbridge_py.plugin import HttpUrl, option
from snowbridge_py.privacy.fingerprints import FingerprintOption


class EnrichmentOptions(FingerprintOption):
    """What enrichments need, and Enrich's own files cannot say."""

    copies: bool = option("Give the copies of a value that an enrichment masks the same replacement.", default=True)
    script_timeout_sec: int = option("A script's CPU time for one event.", default=15, minimum=1, maximum=10**6)
    referers_path: str = option("The JSON list of referrers, for `referer_parser` 1-0-0, which names none.", default="")
    jars_path: str = option("The folder that `fetch-jars` filled, if it was given one.", default="")
    exchange_rates_url: HttpUrl = option(
        "Where currency conversion asks for rates.", default=HttpUrl("https://openexchangerates.org/api")
    )
    max_api_requests: int = option("Most requests that a worker has open to an API.", default=64, minimum=1)
    max_sql_connections: int = option("Most connections that a worker has to a database.", default=16, minimum=1)
    sql_timeout_sec: int = option("Time to connect to a database, or for one query.", default=10, minimum=1)
    sql_ca_file: str = option("With `sslMode`, the certificates to trust if the system's do not suffice.", default="")
    sql_skip_verify_tls: bool = option("With `sslMode`, accept any certificate, as Enrich does.", default=False)
