from ._bsds500 import load_bsds500 as load_bsds500
