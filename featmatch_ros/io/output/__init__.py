"""Result files, pictures, videos and Rerun recordings."""
