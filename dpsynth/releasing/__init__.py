"""The release gate: a policy, a private verdict, and a signed folder."""
