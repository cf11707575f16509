"""One synthesizer a file: networks and losses. No rows, no noise, no budget."""
