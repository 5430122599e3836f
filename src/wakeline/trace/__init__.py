"""From a finding back to its raw lines."""
