"""What a problem and a policy are."""
