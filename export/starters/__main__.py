"""``python -m export.starters`` writes the parts again, after a change to features or levels."""

from edge.files import write_atomically
from edge.starters.parts import PARTS_FILE
from export.starters.building import packed_parts

write_atomically(PARTS_FILE, packed_parts())
