"""Harbor's name for each of Backstay's errors. By it Harbor retries a trial, or counts its score."""

from harbor.agents.installed import base
from harbor.agents.installed.base import ErrorPattern

# The words are those of src/model/refusal.rs and src/model/failure.rs.
ERROR_PATTERNS = [
    ErrorPattern(r"is limiting the rate \(", base.ApiRateLimitError),
    ErrorPattern(r"quota is spent \(", base.ApiUsageLimitError),
    ErrorPattern(r"refused access \(", base.AgentAuthenticationError),
    ErrorPattern(r"has no such (model or path|deployment) \(", base.ModelNotFoundError),
    ErrorPattern(r"too long for the model's context \(", base.ContextWindowExceededError),
    ErrorPattern(r"declined the request \(", base.AgentSafetyRefusalError),
    ErrorPattern(r"is failing \(", base.ApiInternalServerError),
    ErrorPattern(r"rejected the request \(", base.UnknownApiError),
    ErrorPattern(r"the model's answer broke off", base.ApiConnectionClosedError),
    ErrorPattern(r"sent no answer for \d+ s", base.ApiResponseStalledError),
    ErrorPattern(r"cannot reach http", base.NetworkConnectionError),
]
