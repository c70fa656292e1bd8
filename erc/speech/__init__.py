"""Sound becomes turns: voice detection, speakers, recognition and live audio."""
