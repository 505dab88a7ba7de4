"""Plait: a whole training step as one static, fused, compiled graph.

plait_name(...) in C is plait.name(...) here, and a method of its first argument.
"""

from ._api import *  # noqa: F403
from ._boxes import Objects as Objects
from ._boxes import average_precision as average_precision
from ._call import Out as Out
from ._call import call as call
from ._callbacks import custom_gradient as custom_gradient
from ._callbacks import host as host
from ._core import Error as Error
from ._core import ffi as ffi
from ._core import lib as lib
from ._evaluation import Labelled as Labelled
from ._evaluation import kmeans as kmeans
from ._evaluation import recipe_calibrate as recipe_calibrate
from ._evaluation import recipe_classify as recipe_classify
from ._evaluation import recipe_embed as recipe_embed
from ._evaluation import recipe_start_epoch as recipe_start_epoch
from ._evaluation import whiten as whiten
from ._graph import Graph as Graph
from ._graph import Scope as Scope
from ._graph import Tensor as Tensor
from ._group import Group as Group
from ._plan import Plan as Plan
from ._plan import Store as Store
from ._text import Tokenizer as Tokenizer
from ._text import recipe_project_images as recipe_project_images
from ._text import recipe_project_texts as recipe_project_texts
from ._text import recipe_zero_shot as recipe_zero_shot

__version__: str = ffi.string(lib.plait_version()).decode()
