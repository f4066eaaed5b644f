from gramline.core.lanes import *  # noqa: F403
