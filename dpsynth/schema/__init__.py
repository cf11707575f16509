"""What the user declares: fields, rules, keys and the privacy unit. All of it is public."""
