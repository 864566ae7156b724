from ._bsds500 import load_bsds500 as load_bsds500
from ._folder import load_folder as load_folder
from ._sequence import FileSequence as FileSequence
