"""Tests of whether members stand out from held-back people."""
