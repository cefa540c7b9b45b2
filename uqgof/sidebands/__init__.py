"""The search for a resonance, with the background learned from the sidebands of a mass."""
