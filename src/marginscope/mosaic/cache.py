from marginscope.images.cache import ImageCache

__all__ = ["ImageCache"]
