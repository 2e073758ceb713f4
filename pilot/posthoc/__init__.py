"""What is added once the results are known: post-hoc checks and corrections."""
