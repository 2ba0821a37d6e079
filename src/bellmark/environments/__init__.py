"""Any problem as something to act in, behind one compiled protocol, and the one rollout."""
