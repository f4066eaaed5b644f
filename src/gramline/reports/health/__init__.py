"""Whether all is well. Every place that says so takes it from `assessment.assess`."""
