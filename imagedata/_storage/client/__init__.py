"""The program that remote clients run in. It imports neither numpy nor pyarrow, unless a driver does."""
