"""Commands that measure what docs/performance.md reports."""
