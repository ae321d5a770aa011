"""The steps for populations in segments: mixtures of normals, and latent classes."""
