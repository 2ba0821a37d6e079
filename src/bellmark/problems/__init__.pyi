from .maps import bridge as bridge, grid_4x3 as grid_4x3
from .chains import gambler as gambler, garnet as garnet, maximization_bias as maximization_bias
from .chains import random_walk as random_walk, river_swim as river_swim
from .operations import car_rental as car_rental, forest as forest, inventory as inventory
from .operations import machine_replacement as machine_replacement
from .queues import access_control as access_control, tandem_queue as tandem_queue
from .walks import cliff as cliff, dyna_maze as dyna_maze, windy_grid as windy_grid
from .control import acrobot as acrobot, cart_pole as cart_pole, mountain_car as mountain_car
from .ghost_maze_game import ghost_maze as ghost_maze
from .stock import lost_sales as lost_sales, perishable_stock as perishable_stock
