"""What a problem may have beside one reward a step: measures, durations and stages."""
