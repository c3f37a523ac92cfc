"""Reference implementations, input generators and fixtures shared by the tests."""
