"""`crop: found`: where the finder's network meets the hospitals' images."""
