"""From the core's raw events to findings that a learner can act on."""
