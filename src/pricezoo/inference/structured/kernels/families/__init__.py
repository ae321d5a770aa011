"""The likelihoods that the engine can sample: each gives its value and two derivatives."""
