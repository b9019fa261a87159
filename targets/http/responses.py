"""What a response means for each message of its request."""

from snowbridge_py.connectors.http.client import SUCCESSES, Response
from snowbridge_py.plugin import ACCEPTED, Failure, FatalError, Refused, Retry, RetryClass, WriteOutcome

from .rules import ResponseRule
from .settings import HttpTargetSettings

_MAX_DESCRIPTION = 1024
_REFUSALS = (400, 413, 422)
_RETRY_CLASSES: dict[int, RetryClass] = {401: "setup", 429: "throttle"}


class ResponseReading:
    """One response to a request of `count` messages."""

    def __init__(self, response: Response, count: int, settings: HttpTargetSettings) -> None:
        self._response, self._count, self._settings = response, count, settings

    def outcomes(self) -> list[WriteOutcome]:
        """Raises FatalError."""
        response = self._response
        for rule in self._settings.response_rules.rule:
            if response.status not in rule.http_codes or rule.body not in response.body:
                continue
            if not rule.items:
                return [self._for_all(rule)] * self._count
            try:
                named = rule.items.program.named(response.body, self._count)
            except ValueError as error:
                return [self._when_unreadable(rule, error)] * self._count
            if named:
                return self._for_each(rule, named)
        return [self._without_a_rule()] * self._count

    def _without_a_rule(self) -> WriteOutcome:
        response = self._response
        if response.status in SUCCESSES:
            return ACCEPTED
        if response.status in _REFUSALS and not response.retry_after_seconds:
            # Some receivers answer an expired key in the same way.
            return Refused(self._failure("Request refused", response.body), is_certain=False)
        kind = _RETRY_CLASSES.get(response.status, "transient")
        failure = self._failure(f"{kind.title()} error", response.body)
        return Retry(failure, kind, response.retry_after_seconds, answered=response.may_be_about_a_message)

    def _for_all(self, rule: ResponseRule) -> WriteOutcome:
        outcome = self._by_rule(rule, self._response.body)
        return Refused(outcome) if isinstance(outcome, Failure) and rule.may_halve(self._response.status) else outcome

    def _for_each(self, rule: ResponseRule, named: dict[int, str]) -> list[WriteOutcome]:
        """The whole response may quote other people's messages, so a record gets only what is said of its own."""
        outcomes = {at: self._by_rule(rule, said or "(items names this message)") for at, said in named.items()}
        other: WriteOutcome = ACCEPTED
        if rule.others == "retry":
            other = self._by_rule(rule, "(items names another message)")
        if isinstance(other, Failure):
            # When only some messages of a write are refused, the engine writes those again at once, as they are.
            other = Refused(other, is_certain=False)
        return [outcomes.get(at, other) for at in range(self._count)]

    def _when_unreadable(self, rule: ResponseRule, error: ValueError) -> Retry:
        response, fault = self._response, ": ".join(error.args)
        description = error.args[0] if self._settings.metadata_safe_mode else fault[:_MAX_DESCRIPTION]
        failure = Failure("api", response.code, description, f"{self._text(response.body)} ({fault})")
        answered = rule.may_halve(response.status) and response.may_be_about_a_message
        return Retry(failure, "transient", response.retry_after_seconds, answered=answered)

    def _by_rule(self, rule: ResponseRule, said: str) -> Failure | Retry:
        failure = self._failure(rule.body or f"{rule.type.title()} error", said)
        if rule.type == "fatal":
            raise FatalError(f"{self._settings.url.origin} answered {failure.code}: {failure.description}")
        return failure if rule.type == "invalid" else Retry(failure, rule.type, self._response.retry_after_seconds)

    def _failure(self, safe_description: str, said: str) -> Failure:
        # With status 0, the body is the client's own error.
        hides_body = self._settings.metadata_safe_mode and self._response.status
        description = safe_description if hides_body else said[:_MAX_DESCRIPTION]
        return Failure("api", self._response.code, description, self._text(said))

    def _text(self, said: str) -> str:
        return f"HTTP Status Code: {self._response.code} Body: {said}"
