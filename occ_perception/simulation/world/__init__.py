"""What stands in a simulated street."""
