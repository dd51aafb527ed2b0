"""What the results and reports of all questions share."""
