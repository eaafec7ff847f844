"""Between training and the dashboard: misread slides go to a reviewer, and verdicts come back."""
