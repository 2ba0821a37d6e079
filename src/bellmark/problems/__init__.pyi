from .maps import bridge as bridge, grid_4x3 as grid_4x3
