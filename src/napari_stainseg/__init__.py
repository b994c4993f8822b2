"""Compare stain normalizers and segment nuclei on H&E slides.

The public names are listed in `__init__.pyi`. They load on first use, so that importing the package
brings in neither torch nor Qt.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
