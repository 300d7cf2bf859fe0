"""What users pass in: checked, and presented to the engine without a copy."""
