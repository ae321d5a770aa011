"""The compiled half of the sampler. A change to any file here compiles it anew."""
