"""The instruction set: encoding, timing rules, the checker, listings and the program file."""
