"""Trainers. Each drives any model that suits it, and asks the private table for what it needs."""
