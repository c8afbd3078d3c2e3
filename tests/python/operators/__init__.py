"""Small graphs for test_operators.py, by family. Each module has a list, CASES."""
