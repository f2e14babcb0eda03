"""The state folder: which model is active, and what it was taught."""
