"""Who is trained on and who is tested: pure functions of the table and the split seed."""
