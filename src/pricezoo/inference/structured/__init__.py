"""The structured sampler: one engine for every family. `docs/sampler.md` explains the method."""
