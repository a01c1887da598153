"""The LightGlue matcher: its weights and its graphs."""
