"""What is predicted, who is trained on and who is tested: pure functions of a corpus's table."""
