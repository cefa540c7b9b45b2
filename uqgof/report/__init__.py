"""What all summaries, plots and pages share."""
