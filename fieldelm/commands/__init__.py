"""The commands, by topic. ``fieldelm.cli`` lists where each one is."""
