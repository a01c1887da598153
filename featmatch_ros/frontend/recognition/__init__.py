"""The steps of `Places.find`: a shortlist, and its verification."""
