"""cuVSLAM as a peer: how it is fetched, made to run on this GPU, and called."""
