"""Tests of whether members stand out from held-back people, and the checks on those tests."""
