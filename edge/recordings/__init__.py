"""Reading and writing recordings."""

from edge.recordings.options import ReadOptions
from edge.recordings.reading import read_recording, read_recordings
from edge.recordings.recording import Recording
from edge.recordings.writing import write_recording

__all__ = ["ReadOptions", "Recording", "read_recording", "read_recordings", "write_recording"]
