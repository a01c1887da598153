"""Place recognition: a shortlist, its verification, and the pose at a place."""
