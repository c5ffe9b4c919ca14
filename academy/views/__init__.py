"""What people see. Views decide nothing."""
