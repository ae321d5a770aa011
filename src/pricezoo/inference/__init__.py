"""From a design to a fit: samplers, diagnostics, prediction and storage."""
