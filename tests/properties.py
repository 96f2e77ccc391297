"""Hypothesis's profiles. Both are seeded, and `make quick` takes the one with a fifth of the examples."""

from hypothesis import HealthCheck, settings

_USUAL_EXAMPLES = 60

settings.register_profile(
    "full",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=_USUAL_EXAMPLES,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", settings.get_profile("full"), max_examples=_USUAL_EXAMPLES // 5)


def examples(count):
    """Decorates a property test that needs `count` examples in a full run."""
    return settings(max_examples=count * settings().max_examples // _USUAL_EXAMPLES)
