"""A device on an MQTT broker: it reports there, and takes signed models from there."""
