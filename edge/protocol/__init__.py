"""What can be asked of a device, what it replies, and how both travel."""
