"""The steps of the scale-usage model. `docs/sampler.md` explains the method."""
