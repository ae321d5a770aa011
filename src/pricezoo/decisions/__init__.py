"""From a posterior to answers in the user's units. Each is a function of a fit."""
