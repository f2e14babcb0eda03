"""The live sensors: their names, their clocks and their recent samples."""
