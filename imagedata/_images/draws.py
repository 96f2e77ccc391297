"""Random numbers for one sample."""

_MASK = (1 << 64) - 1


class Draws:
    """The SplitMix64 generator: neighbouring seeds give unrelated numbers.

    Written out because seeding random.Random or a NumPy generator takes as long as decoding a small image.
    """

    __slots__ = ("state",)

    def __init__(self, seed: int) -> None:
        self.state = seed

    def fraction(self) -> float:
        """From 0 up to, but not including, 1."""
        self.state = z = (self.state + 0x9E3779B97F4A7C15) & _MASK
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & _MASK
        return (z >> 11) * 2.0**-53

    def between(self, least: float, most: float) -> float:
        return least + (most - least) * self.fraction()

    def up_to(self, most: int) -> int:
        """From 0 to `most`, both included."""
        return int(self.fraction() * (most + 1))
