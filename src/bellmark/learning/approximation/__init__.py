"""What features and networks share."""
